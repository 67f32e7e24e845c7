"""What a conversation holds, read through the `http` fixture."""


def items(http, conversation):
    """Newest first, as the service lists them."""
    return http.get(f"/openai/v1/conversations/{conversation}/items").json()["data"]


def roles(http, conversation):
    """Oldest first: the role of each message, and the type of any other item."""
    return [item.get("role", item["type"]) for item in reversed(items(http, conversation))]
