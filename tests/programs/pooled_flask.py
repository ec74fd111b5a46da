"""A service that keeps a connection while it calls something slow. POOL sets the pool's size."""

import os
import time

import flask
import sqlalchemy

app = flask.Flask(__name__)
engine = sqlalchemy.create_engine(
    "sqlite://",
    poolclass=sqlalchemy.pool.QueuePool,
    pool_size=int(os.environ["POOL"]),
    max_overflow=0,
    connect_args={"check_same_thread": False},
)


@app.get("/")
def order():
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("select 1"))
        time.sleep(0.03)  # the slow line
    return "ok"
