"""Prints the API's OpenAPI description, with no service running: python -m milscope_service.openapi"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from milscope.settings import Settings
from milscope_service.app import create_app

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), database_url=None, redis_url=None)
        print(json.dumps(create_app(settings).openapi()))
