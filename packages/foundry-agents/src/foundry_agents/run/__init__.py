"""Answer a question, or carry out a decision.

A question is a `Run` (run.py), or several in a row (pipeline.py). It alternates between a response
of the model (stream.py) and the functions that the model calls (calls.py). A decision
(decision.py) goes on with a run that ended in calls that wait.

Foundry holds a conversation's messages (items.py). The state store holds its record (record.py),
which a request reads, locks and changes through conversation.py.
"""
