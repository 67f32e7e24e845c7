"""What Foundry serves: numbered releases for everyone, and a sandbox for each checkout.

There are two ways in. `manager.Releases` changes what is served, and returns `reports`:

    drafts     reads the working copy
    state      reads the ledger, and what Foundry holds
    plan       compares the two, and writes nothing
    rollout    uploads, adds versions, and writes the ledger
    cleanup    deletes what no kept release needs
    hosted     deploys the hosted agents, whose zips `bundle` makes, as `ignore_files` allow

`resolver.Resolver` picks the version that answers a question, and keeps it in a `cache`:

    binding    joins a released version to the code of this app
    sandbox    makes a version of a working copy that differs from the release
    documents  finds the project's own file for one that an answer cites

Both rest on what is stored, which docs/internals.md describes: the `ledger`, the names and metadata
of our `objects` in Foundry, and the `stores` of documents. `migration` reads the earlier formats.
"""
