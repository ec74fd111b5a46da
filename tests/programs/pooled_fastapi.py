"""A service with a blocking handler. POOL sets the number of threads for such handlers."""

import contextlib
import os
import time

import anyio.to_thread
import fastapi


@contextlib.asynccontextmanager
async def size_the_pool(_):
    anyio.to_thread.current_default_thread_limiter().total_tokens = int(os.environ["POOL"])
    yield


app = fastapi.FastAPI()
app.router.lifespan_context = size_the_pool


@app.get("/")
def order():
    time.sleep(0.03)  # the slow line
    return "ok"
