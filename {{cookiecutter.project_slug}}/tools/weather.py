from weather_api.forecast import NOT_AVAILABLE, forecast


def fetch_weather(location: str) -> dict[str, str | bool] | str:
    """Get today's weather in a city, and whether it calls for an umbrella or a jacket.

    Args:
        location: The name of a city.
    """
    return forecast(location) or NOT_AVAILABLE
