"""Made-up user records."""

USERS = [
    {"user_id": "U-4817", "user_name": "Sally", "preferred_city": "London"},
    {"user_id": "U-2093", "user_name": "Kenji", "preferred_city": "Tokyo"},
    {"user_id": "U-7356", "user_name": "Amara", "preferred_city": "New York"},
]


async def fetch_user(name: str) -> dict[str, str]:
    """Look up a user's record, with their preferred city.

    Args:
        name: The user's first name.
    """
    for user in USERS:
        if user["user_name"].casefold() == name.strip().casefold():
            return user
    raise LookupError(f"There is no user called {name}.")
