"""Content hashes. They are stored as keys and used as seeds, so their definition must not change."""

import hashlib
import json


def compute_digest(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts` as JSON with sorted keys."""
    return compute_json_digest(json.dumps(parts, sort_keys=True))


def compute_json_digest(parts_json: str) -> str:
    """Return `compute_digest(*parts)`, given `parts` as `json.dumps` writes them with sorted keys."""
    return hashlib.sha256(parts_json.encode()).hexdigest()
