# Try the calls that the request quotes.
# The arguments come in fours: a file, its function, the call's arguments, and the wanted value.
import sys

# A project's own `token.py` or `ast.py` must not run in place of the standard module.
search_path = sys.path
sys.path = [folder for folder in search_path if folder]
import ast  # noqa: E402
import importlib  # noqa: E402
import inspect  # noqa: E402
import os  # noqa: E402

sys.path = search_path

EFFECTS = ("ctypes.", "os.", "shutil.", "socket.", "sqlite3.", "subprocess.", "webbrowser.")
READS = ("os.listdir", "os.scandir", "os.walk")


def end(verdict: str, status: int) -> None:
    os.write(1, f"\n{verdict[:300]}\n".encode())
    os._exit(status)


def stop_before_effects(event: str, details: "tuple[object, ...]") -> None:
    flags = details[2] if event == "open" else 0
    writes = isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
    if writes or (event.startswith(EFFECTS) and event not in READS):
        end(f"Not tried: the code does more than compute ({event})", 0)


def is_alike(got: object, wanted: object) -> bool:
    if isinstance(got, float) and isinstance(wanted, float):
        got = round(got, len(repr(wanted).partition(".")[2]))
    return got == wanted or str(got) == str(wanted)


words = sys.argv[1:]
del sys.argv[1:]
sys.addaudithook(stop_before_effects)
tried = []
for path, name, arguments, value in zip(*[iter(words)] * 4):  # noqa: B905
    try:
        call = ast.parse("f" + arguments, mode="eval").body
        assert isinstance(call, ast.Call)
        given = [ast.literal_eval(it) for it in call.args]
        named = {str(it.arg): ast.literal_eval(it.value) for it in call.keywords}
        wanted = ast.literal_eval(value)
    except (AssertionError, SyntaxError, TypeError, ValueError):
        continue
    try:
        sys.path += ["src", os.path.dirname(path)]
        module = importlib.import_module(path[: -len(".py")].replace("/", "."))
        assert os.path.samefile(str(module.__file__), path)
        function = getattr(module, name)
    except BaseException as error:
        end(f"Not tried: {path} cannot be imported ({error!r})", 0)
    try:
        got = function(*given, **named)
        got = list(got) if inspect.isgenerator(got) else got
    except (ImportError, OSError) as error:
        end(f"Not tried: the code needs more than it has here ({error!r})", 0)
    except Exception as error:
        end(f"Not as asked: {name}{arguments} raises {error!r}", 1)
    if got is None and wanted is not None and "print" in function.__code__.co_names:
        end(f"Not tried: {name} prints its result", 0)
    if not is_alike(got, wanted):
        end(f"Not as asked: {name}{arguments} returns {got!r}, not {value}", 1)
    # The user may have rounded the value, or that very difference may be the fault.
    if got != wanted:
        end(f"Not sure: {name}{arguments} returns {got!r}, which only resembles {value}", 0)
    tried.append(f"{name}{arguments} returns {got!r}")
end(f"As asked: {', and '.join(tried)}" if tried else "Not tried: no call has plain values", 0)
