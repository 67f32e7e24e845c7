"""The one weather table, behind the API, the MCP server and the local function. Its values are made up."""

NOT_AVAILABLE = "Weather data not available for this location."
JACKET_BELOW_CELSIUS = 16
WET = {"Rainy", "Drizzly", "Snowy"}

TABLE = {
    "new york": ("Sunny", 25),
    "london": ("Drizzly", 11),
    "tokyo": ("Rainy", 22),
}


def forecast(location: str) -> dict[str, str | bool] | None:
    """Today's weather with what it calls for, so that no model has to judge that."""
    place = " ".join(location.split()).casefold()
    if place not in TABLE:
        return None
    sky, celsius = TABLE[place]
    return {
        "location": place.title(),
        "weather": f"{sky}, {celsius}°C",
        "umbrella_needed": sky in WET,
        "jacket_needed": celsius < JACKET_BELOW_CELSIUS,
    }
