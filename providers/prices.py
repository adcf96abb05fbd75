"""What a call cost, by the price list that ships with genai-prices."""

from contextlib import suppress
from dataclasses import replace

from agentflow import Usage


def priced(usage: Usage, price_list: str | None, *models: str | None) -> Usage:
    """As the first of `models` that the list has, unless it has its cost."""
    if usage.cost is not None or not (price_list and usage.total_tokens):
        return usage
    import genai_prices  # slow to import, and local servers never need it

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    for model in filter(None, models):
        with suppress(LookupError, ValueError):  # an unknown model, or counts that don't add up
            price = genai_prices.calc_price(counts, model, provider_id=price_list)
            return replace(usage, cost=float(price.total_price))
    return usage
