"""A trainer whose samples are slow to fetch. POOL sets the number of workers."""

import json
import os
import time

import torch


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 480

    def __getitem__(self, index):
        time.sleep(0.01)  # the slow line
        return torch.ones(64)


torch.set_num_threads(1)
model = torch.nn.Linear(64, 1)
loader = torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=int(os.environ["POOL"]))
start = time.monotonic()
for batch in loader:
    model(batch).sum().backward()
    time.sleep(0.01)
print(json.dumps({"seconds": time.monotonic() - start}))
