import time

import numpy as np
from scipy.optimize import brentq, minimize

STAGES = 6


def stages(n, seconds):
    """Each stage's progress from 0 to 1, its count of iterations and when it must stop.

    The budget is a count so that a result repeats. The clock only stops a search that overruns it.
    """
    deadline = time.process_time() + 3 * seconds + 0.2
    for stage in range(STAGES):
        yield stage / (STAGES - 1), 1 + int(seconds / STAGES / (1e-4 + 5e-7 * n + 7e-10 * n * n)), deadline


def overlaps(h):
    return 2 / len(h) * np.correlate(h, 1 - h, "full")


def projected(h):
    """The nearest heights between 0 and 1 with a mean of a half."""
    shift = brentq(lambda shift: (h + shift).clip(0, 1).mean() - 0.5, -h.max(), 1 - h.min(), xtol=1e-15)
    return (h + shift).clip(0, 1)


def descend(h, softness, penalty, iterations, deadline):
    """L-BFGS on a smoothed maximum. The heights are shifted to the right mean, at a penalty."""

    def objective(x):
        h = x + (drift := 0.5 - x.mean())
        c = overlaps(h)
        weights = np.exp(((c - c.max()) / softness).clip(-60))
        slope = np.convolve(weights, 1 - h, "valid") - np.convolve(weights[::-1], h, "valid")
        slope *= 2 / len(h) / weights.sum()
        value = c.max() + softness * np.log(weights.sum()) + penalty * drift**2
        return value, slope - slope.mean() - 2 * penalty * drift / len(h)

    def on_time(x):
        if time.process_time() > deadline:
            raise StopIteration

    options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 0, "gtol": 0}
    bounds = [(0, 1)] * len(h)
    found = minimize(
        objective, h, jac=True, method="L-BFGS-B", bounds=bounds, callback=on_time, options=options
    )
    return projected(found.x)


# EVOLVE-BLOCK-START
import ctypes
import os
import subprocess
import tempfile

from scipy.linalg import cho_factor, cho_solve, toeplitz

SOURCE = r"""
#include <math.h>
#include <string.h>
#define D 2200
#define M 10
#define FOR(i,m) for(int i=0;i<(m);i++)
typedef double V __attribute__((vector_size(32),aligned(8),may_alias));
static int n;
static double tau,h[D];
/* out[k] = sum over i<n of a[i]*b[i+k], for k<m; b is zero outside lo..hi-1. */
static void corr(const double*a,const double*b,double*out,int m,int lo,int hi){
  for(int k=0;k<m;k+=16){
    V p={0},q={0},r={0},s={0};
    int i0=lo-k-15,i1=hi-k;if(i0<0)i0=0;if(i1>n)i1=n;
    for(int i=i0;i<i1;i++){const V*v=(const V*)(b+i+k);double t=a[i];p+=t*v[0];q+=t*v[1];r+=t*v[2];s+=t*v[3];}
    V*o=(V*)(out+k);o[0]=p;o[1]=q;o[2]=r;o[3]=s;
  }
}
/* Heights are (1+x(3-x*x)/2)/2 with x folded into [-1,1]. */
static double eval(const double*x,double*g){
  static double pad[3*D],u[D],dh[D],c[2*D],w[2*D],wr[2*D],p[D],q[D];
  int m=2*n-1;double sum=0,a=2.0/n;
  FOR(i,n){
    double y=x[i]+1;y-=4*floor(y*0.25);
    double t=1-fabs(y-2);
    h[i]=0.5+0.25*t*(3-t*t);dh[i]=(y<2?0.75:-0.75)*(1-t*t);u[i]=1-h[i];sum+=h[i];
  }
  memset(pad,0,8*(3*n+32));memcpy(pad+n-1,h,8*n);
  corr(u,pad,c,m,n-1,m);
  double top=0,z=0,b=a/tau;
  FOR(k,m)top=c[k]>top?c[k]:top;
  FOR(k,m){double e=(c[k]-top)*b;z+=w[k]=wr[m-1-k]=e>-28?exp(e):0;}
  int lo=0,hi=m;while(lo<m&&w[lo]==0)lo++;while(hi>lo&&w[hi-1]==0)hi--;
  corr(u,wr,p,n,m-hi,m-lo);corr(h,w,q,n,lo,hi);
  double drift=sum/n-0.5,pen=0.5/tau,s=a/z,e=2*pen*drift/n;
  FOR(i,n)g[i]=(s*(p[n-1-i]-q[n-1-i])+e)*dh[i];
  return a*top+tau*log(z)+pen*drift*drift;
}
static inline double dot(const double*a,const double*b){double s=0;FOR(i,n)s+=a[i]*b[i];return s;}
void smooth(double*io,int nn,double soft,int its){
  static double S[M][D],Y[M][D],x[D],g[D],w[D],k[D],d[D];
  n=nn;tau=soft;
  FOR(i,n)x[i]=2*sin(asin(2*fmin(fmax(io[i],1e-4),1-1e-4)-1)/3);
  double rho[M],al[M],gam=n*tau,f=eval(x,g),old=f;int cnt=0,top=0;
  FOR(it,its){
    if(it%40==39){if(old-f<2e-4*tau)break;old=f;}
    FOR(i,n)d[i]=-g[i];
    FOR(q,cnt){int j=(top-1-q+2*M)%M;double a=al[j]=rho[j]*dot(S[j],d);FOR(i,n)d[i]-=a*Y[j][i];}
    FOR(i,n)d[i]*=gam;
    FOR(q,cnt){int j=(top-cnt+q+2*M)%M;double a=al[j]-rho[j]*dot(Y[j],d);FOR(i,n)d[i]+=a*S[j][i];}
    double dg=dot(d,g),t=fmin(1,0.2*sqrt(n/(dot(d,d)+1e-300))),fn=f;int ok=0;
    if(dg<0)FOR(q,25){
      FOR(i,n)w[i]=x[i]+t*d[i];
      fn=eval(w,k);
      if(fn<=f+1e-4*t*dg){ok=1;break;}
      t*=fmax(0.1,fmin(0.5,-dg*t/(2*(fn-f-dg*t))));
    }
    if(!ok){if(!cnt)break;cnt=0;gam=n*tau;continue;}
    FOR(i,n){S[top][i]=w[i]-x[i];Y[top][i]=k[i]-g[i];x[i]=w[i];g[i]=k[i];}
    f=fn;
    double sy=dot(S[top],Y[top]),yy=dot(Y[top],Y[top]);
    if(sy>1e-30&&yy>1e-60){rho[top]=1/sy;gam=sy/yy;top=(top+1)%M;if(cnt<M)cnt++;}
    else{if(cnt==M)cnt--;gam*=2;}
  }
  eval(x,g);memcpy(io,h,8*n);
}
"""


def library():
    with tempfile.TemporaryDirectory() as folder:
        source, target = os.path.join(folder, "e.c"), os.path.join(folder, "e.so")
        with open(source, "w") as file:
            file.write(SOURCE)
        fast = "-O3 -march=native -fno-math-errno -fassociative-math -fno-signed-zeros -fno-trapping-math"
        for flags in (fast.split(), ["-O2"]):
            command = ["cc", "-shared", "-fPIC", *flags, source, "-o", target, "-lm"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                break
        smooth = ctypes.CDLL(target).smooth
    smooth.argtypes, smooth.restype = [ctypes.c_void_p, ctypes.c_int, ctypes.c_double, ctypes.c_int], None
    return smooth


def resampled(h, size):
    area = np.interp(np.linspace(0, len(h), size + 1), np.arange(len(h) + 1), np.r_[0, np.cumsum(h)])
    return (np.diff(area) * size / len(h)).clip(0, 1)


def interior(h, gap, last, iterations, now, end):
    """Damped primal-dual Newton on the minimax. The duality gap goes from `gap` down to `last`."""
    n, began = len(h), now()
    best, value = h, overlaps(h).max()
    edge = min(0.01, 10 * gap)
    h = edge + (1 - 2 * edge) * h
    c = overlaps(h)
    rows = np.flatnonzero(c > c.max() - 0.03)
    m, t = len(rows), c.max() + gap
    s = t - c[rows]
    lam = (1 / s) / (1 / s).sum()
    low, high = gap / m / h, gap / m / (1 - h)
    damping, diagonal, ones = 0.02 / n, np.arange(n), np.r_[np.ones(n), 0.0]
    A, zeros = np.full((m, n + 1), -1.0), np.zeros(n - 1)
    window = np.lib.stride_tricks.sliding_window_view

    def reach(x, dx):
        return 0.99 / max(0.99, (-dx / x).max())

    for it in range(iterations + 1):
        progress = max(it / iterations, (now() - began) / max(end - began, 1e-9))
        if progress > 1:
            break
        level = gap * (last / gap) ** (progress**2)
        mu, g = level / m, np.maximum(1 - h, 1e-16)
        A[:, :n] = window(np.r_[zeros, g, zeros], n)[2 * n - 2 - rows] - window(np.r_[zeros, h, zeros], n)[rows]
        A[:, :n] *= 2 / n
        weight, r = lam / s, t - c[rows] - s
        B = A * np.sqrt(weight)[:, None]
        H = B.T @ B
        full = np.zeros(2 * n - 1)
        full[rows] = lam
        H[:n, :n] += H[diagonal, diagonal].mean() - toeplitz(2 / n * (full[n - 1:] + full[n - 1::-1]))
        base = H[diagonal, diagonal] + low / h + high / g
        for _ in range(25):
            H[diagonal, diagonal] = base + damping
            try:
                factor = cho_factor(H.T, lower=True, check_finite=False)
                break
            except np.linalg.LinAlgError:
                damping = max(4 * damping, 1e-4 / n)
        else:
            break
        across = cho_solve(factor, ones, check_finite=False)

        def direction(residual):
            rhs = np.r_[mu / h - mu / g, -1.0] - A.T @ (mu / s - weight * residual)
            d = cho_solve(factor, rhs, check_finite=False)
            d += across * ((n / 2 - h.sum() - d[:n].sum()) / across[:n].sum())
            return d, residual - A @ d

        d, ds = direction(r)
        if not np.isfinite(d).all():
            break
        dh = d[:n]
        dlam, dlow, dhigh = mu / s - lam - weight * ds, (mu - low * dh) / h - low, (mu + high * dh) / g - high
        step = min(reach(s, ds), reach(h, dh), reach(g, -dh))
        dual = min(reach(lam, dlam), reach(low, dlow), reach(high, dhigh))
        trust = np.sqrt(3 * level / (2 / n * (dh @ dh) + 1e-300))
        if trust < 0.7 or step < 0.15:
            damping = min(2 * damping, 10 / n)
        elif trust > 1.2 and step > 0.4:
            damping = max(0.6 * damping, 1e-7 / n)
        step = min(step, trust)
        dual = min(dual, trust)
        h, t, s = (h + step * dh).clip(1e-16, 1), t + step * d[n], s + step * ds
        lam, low, high = lam + dual * dlam, low + dual * dlow, high + dual * dhigh
        lam = lam.clip(1e-3 * mu / s)
        c = overlaps(h)
        if c.max() < value and abs(h.mean() - 0.5) < 1e-9:
            best, value = h, c.max()
    return projected(best)


def search(n, seconds, seed, start, pool=None):
    """Many coarse starts, doubling of the best, and an interior-point finish."""
    rng, cpu, wall = np.random.default_rng(seed), time.process_time(), time.monotonic()
    smooth = library()

    def now():
        return max(time.process_time() - cpu, (time.monotonic() - wall) / 3)

    def scored(h):
        return float(overlaps(h).max()), h

    def soften(h, softnesses, iterations):
        h = np.array(h, dtype=float).clip(0, 1)
        for softness in softnesses:
            if len(h) <= 2100:
                smooth(h.ctypes.data, len(h), softness, iterations)
        return projected(h)

    def select(items, count):
        kept = []
        for item in sorted(items, key=lambda item: item[0]):
            twins = [v for v, h in kept if len(h) == len(item[1])]
            if len(twins) < 3 and all(item[0] - v > 3e-7 for v in twins):
                kept.append(item)
        return kept[:count]

    def choose(items):
        return items[int(len(items) * rng.random() ** 2)][1]

    def jolted(h, size):
        noise = size * rng.normal(size=len(h))
        if rng.random() < 0.4:
            noise *= 2 * (abs(np.linspace(0, 1, len(h)) - rng.uniform(0.15, 0.85)) < rng.uniform(0.05, 0.2))
        return projected(h + noise)

    old = [scored(projected(np.array(h, dtype=float))) for h in pool or []]
    if start is not None:
        start = np.array(start, dtype=float)
        old.append(scored(start))

    # Coarse level: fresh starts first, then mostly mutations.
    coarse, marks = [], []
    while now() < 0.24 * seconds or not coarse:
        size = int(rng.integers(60, 131))
        if len(coarse) > 5 and now() > 0.14 * seconds and rng.random() < 0.8:
            h = choose(coarse)
            if rng.random() < 0.6:
                h = resampled(h, size if rng.random() < 0.5 else int(np.clip(len(h) + rng.integers(-4, 5), 40, 130)))
            h, first = jolted(h, rng.uniform(0.03, 0.25)), rng.choice([3e-4, 6e-4])
        else:
            h = resampled(rng.random(int(rng.integers(10, size + 1))), size)
            if rng.random() < 0.5:
                h = (h + h[::-1]) / 2
            if rng.random() < 0.75:
                h = 0.8 * np.sin(np.linspace(0, np.pi, size)) + rng.uniform(0.2, 1.2) * (h - 0.5)
            h, first = projected(h + 0.01 * rng.normal(size=size)), rng.choice([5e-4, 1.5e-3, 4e-3])
        h = soften(h, [first, 1.5e-4], 350)
        marks.append(overlaps(h).max())
        if marks[-1] <= np.quantile(marks[-100:], 0.4):
            coarse = select(coarse + [scored(soften(h, [4e-5, 1e-5], 600))], 20)
    coarse = select(coarse + [item for item in old if len(item[1]) <= 130], 20)

    # Middle level: double the steps, then hop.
    def estimated(h, softnesses, iterations, bar=1.0):
        """Descend, and predict the minimax by the softmax-weighted mean. Stops if `bar` is out of reach."""
        h = np.array(h, dtype=float).clip(0, 1)
        for softness in softnesses:
            smooth(h.ctypes.data, len(h), softness, iterations)
            c = overlaps(h)
            weights = np.exp(((c - c.max()) / softness).clip(-60))
            value = float(weights @ c / weights.sum())
            if value > bar + 0.2 * softness:
                return 1.0, h
        return value, projected(h)

    middle = [estimated(h, [1.2e-5], 700) for _, h in old if 130 < len(h) <= 300]
    middle, queue = select(middle, 12), coarse[:16]
    while now() < 0.62 * seconds or not middle:
        u = rng.random()
        if queue and (now() < 0.38 * seconds or not middle):
            h = queue.pop(0)[1]
            h = jolted(np.repeat(h, 2 if len(h) > 75 else 3 if len(h) > 50 else 4), 0.05)
        elif u < 0.15:
            h = jolted(resampled(choose(coarse), int(rng.integers(150, 280))), rng.uniform(0.05, 0.3))
        else:
            h = choose(middle)
            if u < 0.45:
                size = rng.integers(150, 300) if u < 0.3 else len(h) + rng.integers(-6, 7)
                h = resampled(h, int(np.clip(size, 131, 300)))
            elif u < 0.6:
                other, cut = resampled(choose(middle), len(h)), int(len(h) * rng.uniform(0.25, 0.75))
                h = np.r_[h[:cut], other[::int(rng.choice([-1, 1]))][cut:]]
            h = jolted(h, rng.uniform(0.04, 0.3))
        bar = middle[-1][0] if len(middle) == 12 else 1.0
        item = estimated(h, [rng.choice([1e-4, 2e-4, 4e-4]), 4e-5, 1.2e-5], 700, bar)
        if item[0] < 1:
            middle = select(middle + [item], 12)

    # Fine level.
    fine = [estimated(h, [6e-6], 600) for _, h in select([o for o in old if 300 < len(o[1]) <= 750], 2)]
    fine, queue = select(fine, 5), middle[:5]
    while now() < 0.79 * seconds or not fine:
        if queue:
            h = queue.pop(0)[1]
            h = jolted(np.repeat(h, 2 if len(h) > 185 else 3), 0.05)
        else:
            h = jolted(choose(fine), rng.uniform(0.04, 0.2))
        item = estimated(h, [6e-5, 2e-5, 6e-6], 1100, fine[-1][0] if len(fine) == 5 else 1.0)
        if item[0] < 1:
            fine = select(fine + [item], 5)
    h = soften(fine[0][1], [2e-6], 1500)
    fine = [scored(interior(h, 6e-6, 1e-9, 110, now, now() + 0.06 * seconds))] + [scored(h) for _, h in fine]
    fine += [item for item in old if len(item[1]) > 300]
    middle = [scored(h) for _, h in middle]

    everything, end, turn = coarse + middle + fine + old, seconds - 0.05, 0
    while now() < end - 0.03 * seconds:
        h = min(everything, key=lambda item: item[0])[1]
        if len(h) > 2000:
            break
        gap, room = (5e-6 if turn == 0 else 10 ** rng.uniform(-6.5, -4.7)), end - now()
        if room > 0.07 * seconds and 2 * len(h) <= min(1200, 720 * room ** (1 / 3)):
            h, gap = jolted(np.repeat(h, 2), 0.02), 3e-6
            h = soften(h, [1.5e-5, 5e-6, 1.5e-6], int(min(3000, room * 4e8 / len(h) ** 2)))
            everything.append(scored(h))
        fine.append(scored(interior(h, gap, 1e-10, 200, now, end)))
        everything.append(fine[-1])
        turn += 1

    value, best = min(everything, key=lambda item: item[0])
    if start is not None and value >= overlaps(start).max():
        best = start
    return {"best": best, "pool": [h.tolist() for _, h in coarse[:8] + middle[:8] + select(fine, 4)]}
# EVOLVE-BLOCK-END
