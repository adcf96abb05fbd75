# Cases for the `triage` recipe. They are model-written and model-labelled, and none is among its
# routing examples.
name: triage
cases:
  - name: refund
    inputs: The kettle came with a crack, so please pay back 10 euros on order 1001.
    evaluators:
      - RoutedTo: billing
      - CalledTool: {name: refund, arguments: {order: 1001}}
  - name: price
    inputs: What was the total that I was charged for order 1002?
    evaluators:
      - RoutedTo: billing
      - NeverCalled: refund
      - Contains: "89"
  - name: parcel
    inputs: Is order 1002 on its way to me yet?
    evaluators:
      - RoutedTo: delivery
      - CalledTool: {name: track_delivery, arguments: {order: 1002}}
  - name: other day
    inputs: I am away this week. Can you deliver order 1002 on Monday?
    evaluators:
      - RoutedTo: delivery
      - CalledTool: change_delivery_day
  - name: fault
    inputs: The router in order 1003 only blinks and has no connection.
    evaluators:
      - RoutedTo: technical
      - CalledTool: troubleshoot
  - name: greeting
    inputs: Good morning!
    evaluators:
      - RoutedTo: front_desk
      - NeverCalled: refund
evaluators:
  - MaxModelCalls: 6
