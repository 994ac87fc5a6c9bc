import os
from types import SimpleNamespace

K = SimpleNamespace(steps=40, stop=3e-3, lev=2, floor=0.3, drop=0.003, minshrink=0.02, short=5.0, pmul=2.0, z=11.0, mom=1, train=3000, passes=4, share=0, sandwich=0, jump=1.0, cells=2048, eps=3e-3, pmax=16, verbose=0, own=0, nb=6, rate=1.5, widen=1.0, again=0.8, last=0.97, effort=4, pca=1, margin=0.65, steep=3, ahead=5, fall=0.3, dp=1, doubt=3, pt=64, p0=100, gamma=1.0)
for kv in os.environ.get("KN", "").split():
    k, v = kv.split("="); setattr(K, k, eval(v))
