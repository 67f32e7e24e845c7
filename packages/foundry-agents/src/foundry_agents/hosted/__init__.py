"""What runs inside a Foundry hosted agent. `releases/hosted.py` deploys it. See docs/hosted.md.

Microsoft's server speaks the Responses protocol, and `foundry_agents.hosting` answers. In between,
`handler` has `threads` find a request's conversation, and `protocol` translate both ways.
"""
