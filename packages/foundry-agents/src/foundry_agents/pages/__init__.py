"""What the playground and the chat app share: serving, Markdown, citations, and static/.

Both pages follow a run in the same way. The server gives a turn whole, with its Markdown rendered,
and the page draws the last one that it got. So a page keeps no record of its own that could drift.
"""
