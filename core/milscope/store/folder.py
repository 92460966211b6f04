"""Where things lie in the data folder."""

from pathlib import Path


class DataFolder:
    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root = root
        self.models = root / "models"
        self.compiled_encoders = root / "compiled"

    def features(self, content_sha256: str) -> Path:
        """All that was ever embedded from one slide's content."""
        return self.root / "features" / content_sha256
