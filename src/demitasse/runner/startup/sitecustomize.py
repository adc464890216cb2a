"""Python runs this at its start when the folder is on PYTHONPATH, which is how new processes inherit `enable`.

Any other Python that a script starts gets here too, however old, and has to pass unharmed.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _folder]

# This file hides the installation's own, if it has one.
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if "sitecustomize" not in str(error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)

try:
    from demitasse.runner.enabling import inherit
except ImportError as error:
    if "demitasse" not in str(error):
        raise
else:
    inherit()
