"""Eight handlers fetch what a cache lacks with its lock held, so they go in single file."""

import threading
import time

cache: dict[tuple[int, int], int] = {}
cache_lock = threading.Lock()


def fetch_price(item: int) -> int:
    """Stands for a call to another service."""
    time.sleep(0.01)
    return 100 * item


def handle(shop: int) -> None:
    for item in range(20):
        with cache_lock:
            if (shop, item) not in cache:
                cache[shop, item] = fetch_price(item)
        time.sleep(0.002)


handlers = [threading.Thread(target=handle, args=[n], name=f"handler-{n}") for n in range(8)]
for handler in handlers:
    handler.start()
for handler in handlers:
    handler.join()
