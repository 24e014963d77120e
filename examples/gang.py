"""A gang whose ranks find each other through TREADLE_PEERS. Rank 0 adds up a number from each.

treadle run -n 3 --gang --cpu 0.5 -- python3 examples/gang.py
"""

import os
import socket
import sys
import time

port = int(sys.argv[1]) if len(sys.argv) > 1 else 29500
rank = int(os.environ["TREADLE_INDEX"])
peers = os.environ["TREADLE_PEERS"].split(",")
total = (rank + 1) ** 2

if rank == 0:
    with socket.create_server((peers[0], port)) as server:
        for _ in peers[1:]:
            connection, _ = server.accept()
            with connection, connection.makefile() as lines:
                total += int(lines.readline())
    print(f"{len(peers)} ranks; the sum of their squares is {total}")
else:
    while True:
        try:
            with socket.create_connection((peers[0], port)) as connection:
                connection.sendall(f"{total}\n".encode())
            break
        except ConnectionRefusedError:  # All ranks are placed together, but rank 0 may still be loading.
            time.sleep(0.05)
