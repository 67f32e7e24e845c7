"""One function for each operation in openapi.yaml."""

from .forecast import NOT_AVAILABLE, forecast


async def get_weather(location: str) -> dict[str, str | bool]:
    return forecast(location) or {"weather": NOT_AVAILABLE}


async def get_health() -> dict[str, str]:
    return {"status": "ok"}
