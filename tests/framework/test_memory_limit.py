import resource

import numpy as np
import pytest

from kerncheck.framework.host import process


def test_an_allocation_fails_where_a_container_has_no_room_for_it(tmp_path, monkeypatch):
    (limit := tmp_path / "memory.max").write_text(f"{2**32}\n")
    (unlimited := tmp_path / "other.max").write_text("max\n")
    monkeypatch.setattr(process, "_CONTAINER_LIMITS", (limit, unlimited, tmp_path / "absent"))
    usual = resource.getrlimit(resource.RLIMIT_AS)
    with process.within_free_memory():
        assert np.ones(2**20).all()
        with pytest.raises(MemoryError):
            np.empty(2**32, np.uint8)
    assert resource.getrlimit(resource.RLIMIT_AS) == usual
