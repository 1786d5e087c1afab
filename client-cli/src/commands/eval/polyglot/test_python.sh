if pytest --version >/dev/null 2>&1; then
    exec pytest
fi
# Before Python 3.12, unittest succeeds when it finds no test.
python3 -c '
import sys, unittest
result = unittest.main(None, argv=["unittest", "discover", "-p", "*_test.py"], exit=False).result
sys.exit(not (result.testsRun and result.wasSuccessful()))'
