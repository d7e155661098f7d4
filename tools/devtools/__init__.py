"""Code behind the scripts in this folder. It needs only the standard library."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
