"""Shows why a Whisper runtime produced the text it did.

    import workbench as wb

    bad = wb.trace("clip.wav", backend="trtllm", model="tiny", language="zh")
    good = wb.trace("clip.wav", backend="faster-whisper", model="tiny", language="zh")
    wb.report(wb.compare(bad, good), "loop.html")

The public names are listed in `__init__.pyi`, and a plug-in adds its own. Each is imported on first
use, so that the package itself loads at once.
"""

import lazy_loader

from workbench import plugins

_find, _, _names = lazy_loader.attach_stub(__name__, __file__)
__getattr__, __dir__ = plugins.joined(__name__, _names, "api", _find)
