"""Scans corpora: `scan` from files to files, and `Scorer` inside other frameworks."""

from wmrs.scan._merge import merge
from wmrs.scan._reading import read_documents, read_texts
from wmrs.scan._run import scan
from wmrs.scan._scorer import Scorer
from wmrs.scan._summary import Summary

__all__ = ["Scorer", "Summary", "merge", "read_documents", "read_texts", "scan"]
