"""What the sample shop's customers say, by the tool that helps them. These are model-written."""

SMALL_TALK = [
    *("Hello there!", "Good afternoon.", "Thank you, goodbye.", "Yes, please.", "No, that is all."),
    *("I have a question.", "Can I speak to a person?", "Great, thanks for your help."),
]
BY_TOOL = {
    "refund": [
        "I was charged twice for my order.",
        "I would like a refund for order 1001, please.",
        "Can I get my money back?",
        "Please refund 20 euros on order 1003.",
        "You took more money than the price on the website.",
        "I sent order 1002 back and want to be reimbursed.",
        "I changed my mind. Cancel order 1001 and pay me back.",
        "The kettle is useless and I want my money returned.",
        "You billed my card double for order 1002. Give one payment back.",
        "I am returning the router, so please credit my account.",
    ],
    "look_up_order": [
        "How much did I pay for order 1002?",
        "What was the price of my order?",
        "What is this amount on my card statement?",
        "Did my payment for order 1001 go through?",
        "I need an invoice or a receipt for order 1003.",
        "What did the headphones cost in total?",
        "Was my discount code applied to the bill?",
    ],
    "track_delivery": [
        "Where is my order?",
        "Order 1001 has not arrived yet.",
        "When will order 1002 be delivered?",
        "Can you track my package?",
        "The courier never came with order 1003.",
        "It says delivered, but there is nothing at my door.",
        "Has order 1002 been shipped?",
        "I am still waiting for my headphones to get here.",
        "My things were meant to turn up yesterday.",
        "The tracking page has not changed for days.",
        "I can't find the parcel for order 1003. Where did the driver leave it?",
    ],
    "change_delivery_day": [
        "I won't be home. Can it come on another day?",
        "Please move the delivery of order 1002 to Friday.",
        "Could you bring order 1001 on Monday instead?",
        "I need to reschedule my parcel for Tuesday.",
        "Thursday doesn't suit me. Deliver it on Wednesday.",
    ],
    "troubleshoot": [
        "My kettle does not heat the water.",
        "The headphones from order 1002 won't pair with my phone.",
        "There is a red light on my router.",
        "The device in order 1003 won't turn on.",
        "Order 1001 stopped working after two days.",
        "How do I reset it?",
        "The wifi keeps dropping, and I can't get online.",
        "There is no sound in one ear.",
        "The product from order 1001 is faulty. How can I fix it?",
        "I need help setting it up.",
        "It switches itself off and shows an error.",
        "Bluetooth does not connect.",
        "My laptop can't see the headphones in order 1002 when I search for devices.",
    ],
}
BY_DESK = {
    # These name no desk, so the customer stays where they are.
    "front_desk": [*SMALL_TALK, "The number is 1003.", "It is 1001."],
    "billing": BY_TOOL["refund"] + BY_TOOL["look_up_order"],
    "delivery": BY_TOOL["track_delivery"] + BY_TOOL["change_delivery_day"],
    "technical": BY_TOOL["troubleshoot"],
}
