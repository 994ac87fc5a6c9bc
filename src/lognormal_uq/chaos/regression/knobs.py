import os
from types import SimpleNamespace
K = SimpleNamespace(tilts=32, rare=3e-3, seen=0.5, pd=2.5, pp=1.5, settled=1.1, steps=100, few2=1, reach=1.5, kmin=8, far=0.25, few=1, uni=0.02, uni0=1e-3, so=11, stop=3e-3, lev=1, floor=0.3, drop=0.003, drop2=0.02, short=4, sn=6, pmul=2.0, pt=40, pn=1.0, pneg=0.03, mom=1, train=1000, passes=3, jump=2.0, nm=0.0, cells=4, pmax=16, verbose=0, nb=6, rate=1.5, widen=1.0, again=0.8, last=0.97, effort=4, lean=1, hi=1.3, hi0=0.08, lo0=0.3, sh=0.45, pm=0.8, r0=2, prune=0.8, cp=2, l1=2.5, d1=0.008, r1=2, least=0.25, pca=1, margin=0.67)
for kv in os.environ.get("KN", "").split():
    k, v = kv.split("="); setattr(K, k, eval(v))
