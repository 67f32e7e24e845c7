"""What the runtime relies on from Foundry and Blob Storage, tested through the SDKs alone.

A project's tests/test_protocol.py imports all of this, so that it can be run on Azure.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.blobs", f"{__name__}.foundry")

from .blobs import *  # noqa: E402, F403
from .foundry import *  # noqa: E402, F403
from .harness import blob_folder as blob_folder  # noqa: E402
from .harness import service as service  # noqa: E402

pytestmark = pytest.mark.anyio
