import time

import numpy as np
from scipy.optimize import minimize

STAGES = 6


def stages(n, seconds):
    """Each stage's progress from 0 to 1, its count of iterations and when it must stop.

    The budget is a count so that a result repeats. The clock only stops a search that overruns it.
    """
    deadline = time.process_time() + 3 * seconds + 0.2
    for stage in range(STAGES):
        yield stage / (STAGES - 1), 1 + int(seconds / STAGES / (8e-5 + 2e-7 * n + 5e-10 * n * n)), deadline


def loss(h, kind, softness=0.0):
    """The logarithm of the objective, to be minimised, and its gradient. `softness` smooths the maximum."""
    c = np.convolve(h, h) * (scale := 2 * len(h) / h.sum() ** 2)
    sizes = abs(c) if kind == "3_abs" else c
    weights = np.exp(((sizes - sizes.max()) / (softness + 1e-15)).clip(-60))
    peak = sizes.max() + softness * np.log(weights.sum())
    value, slope = np.log(peak), weights / weights.sum() / peak * (np.sign(c) if kind == "3_abs" else 1)
    if kind == "2":
        spread = np.convolve(c, [0.5, 2, 0.5])[1:-1]
        value, slope = value - np.log(c @ spread / (3 * c.sum())), slope - 2 * spread / (c @ spread)
    return value, 2 * scale * np.correlate(slope, h, "valid") - 2 * (slope @ c) / h.sum()


def descend(h, kind, softness, iterations, deadline):
    """L-BFGS. Where heights may not be negative, it works on their square roots."""
    signed = kind.startswith("3")

    def objective(x):
        value, gradient = loss(x if signed else x * x, kind, softness)
        return value, gradient if signed else 2 * x * gradient

    def on_time(x):
        if time.process_time() > deadline:
            raise StopIteration

    h = h / abs(h).mean()
    options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 0, "gtol": 0}
    first = h if signed else np.sqrt(abs(h))
    x = minimize(objective, first, jac=True, method="L-BFGS-B", callback=on_time, options=options).x
    return x if signed else x * x


# EVOLVE-BLOCK-START
def comb_period(h, rng):
    """The period of the light end of the function, or sometimes a multiple of it."""
    x = np.sqrt(h[int(len(h) * rng.uniform(0.25, 0.6)):])
    n = len(x)
    power = abs(sfft.rfft((x - x.mean()) * np.hanning(n), 32 * n))
    low = 32 * 5
    period = 32 * n / (low + power[low:max(low + 1, 8 * n)].argmax())
    return period * rng.choice([1, 1, 1, 2, 3])


def retoothed(h, factor, period, rng):
    """About `factor` times as many teeth of the same shape. The head stays as it is."""
    n = len(h)
    head = int(min(n / 2, max(2 * period, n * rng.uniform(0.005, 0.15))))
    i = np.arange(head + int((n - head) * factor))
    shift = (i - head).clip(0) * (1 - 1 / factor) / period

    def taken(teeth):
        return np.interp(i - teeth * period, np.arange(n), h, right=0.0)

    if rng.random() < 0.5:
        return taken(np.rint(shift))
    whole = np.floor(shift)
    return (1 - shift + whole) * taken(whole) + (shift - whole) * taken(whole + 1)


def healed(h, period, rng):
    """Average neighbouring teeth over the far part of the comb."""
    i = np.arange(len(h))
    mean = sum(np.interp(i + k * period, i, h, left=0.0, right=0.0) for k in (-2, -1, 0, 1, 2)) / 5
    weight = ((i - max(3 * period, len(h) * rng.uniform(0.05, 0.7))) / (0.1 * len(h))).clip(0, 1)
    return h + weight * (mean - h)


def nested(size, u, stretch=1.0):
    """A singular dense head, then singular teeth on a lattice that thins out. `u` lies in the unit cube."""
    i = np.arange(size)
    t = (i + 0.25) / size
    period = max(3, int(round(size / (8 * 50 ** u[0] * stretch))))
    onset, gap = 0.65 * u[1] ** 1.5, 0.3 * max(0.0, 2 * u[2] - 1)
    width = np.maximum(1.0, period * 0.07 * 9 ** u[3] * (1 - 0.9 * u[4] * t))
    index, phase = np.divmod(i, period)
    if u[5] > 0.65:  # teeth that lean the other way
        phase = (-i) % period
    teeth = (width - phase).clip(0, 1) * (phase + 0.25) ** (-0.6 * u[6])
    teeth /= np.maximum(np.bincount(index, teeth) / period, 0.05 / period)[index]
    thin = 0.55 + 0.8 * u[7]
    teeth[(t > thin) & (index % 2 == 1)] = 0
    teeth[(t > (1 + thin) / 2) & (index % 4 != 0)] = 0
    teeth[index == index[-1]] = teeth[index == index[-1]].clip(0, period / 2)
    blend = ((t - onset) / (0.01 + 0.4 * u[8] ** 2)).clip(0, 1)
    comb = 0.3 * 6 ** u[9] * teeth * (t > onset + gap)
    return t ** -(0.3 + 0.3 * u[10]) * (1 - blend + blend * comb)


from scipy import fft as sfft
from scipy.linalg.blas import saxpy, sdot


class Objective:
    """The smoothed loss of h = x * x. It remembers the best true score that it meets."""

    def __init__(self, n):
        self.n, self.size = n, sfft.next_fast_len(2 * n, real=True)
        self.score, self.best = -1.0, None

    def __call__(self, x, p):
        h = x * x
        spectrum = sfft.rfft(h, self.size)
        u = sfft.irfft(spectrum * spectrum, self.size, overwrite_x=True)
        top = float(u.max())
        u *= 1 / top
        spread = 4 * u
        spread[1:] += u[:-1]
        spread[:-1] += u[1:]
        square, mass = float(u @ spread), float(h.sum())
        total = mass * mass / top
        score = square / (6 * total)
        if score > self.score:
            self.score, self.best = score, h
        w = np.maximum(u, float(np.exp(-30 / p)))
        np.log(w, out=w)
        w *= p
        np.exp(w, out=w)
        power, theta = float(w @ u), 1 - 1 / p
        value = theta * np.log(total) + np.log(power) / p - np.log(square)
        w *= (1 + 1 / p) / power
        spread *= 2 / square
        w -= spread
        back = sfft.rfft(w, overwrite_x=True)
        back *= spectrum.conj()
        gradient = sfft.irfft(back, self.size, overwrite_x=True)[:self.n] * (4 / top)
        gradient += 4 * theta / mass
        gradient *= x
        return value, gradient


def true_score(h):
    objective = Objective(len(h))
    objective(np.sqrt(h / h.mean()), 100.0)
    return objective.score


def adam(x, rate, first, last, now, end):
    """Single precision is enough for this exploring phase."""
    objective, began = Objective(len(x)), now()
    x = x.astype(np.float32)
    m, v, k = np.zeros_like(x), np.zeros_like(x), 0
    while True:
        if k % 8 == 0:
            t = (now() - began) / max(end - began, 1e-9)
            if t >= 1 or now() >= end:
                return x.astype(float)
            p = float(first * (last / first) ** t)
            x /= float(np.sqrt(x @ x / len(x)))
            x[abs(x) < 1e-4] = 1e-4
        k += 1
        g = objective(x, p)[1]
        g *= len(x)
        m *= 0.93
        m += g
        g *= g
        v *= 0.99
        v += g
        step = rate * min(1, k / 30) * min(1, 2.05 - 2 * t) * 0.7 * (1 - 0.99**k) ** 0.5
        x -= float(step) * m / (np.sqrt(v) + 1e-4)


def lbfgs(objective, x, p, now, end):
    f, g = objective(x, p)
    history, gamma = [], len(x) / (10 * p)
    while now() < end:
        d, alphas = (-g).astype(np.float32), []
        for s, y, rho in reversed(history):
            alphas.append(rho * sdot(s, d))
            d = saxpy(y, d, a=-alphas[-1])
        d *= float(gamma)
        for (s, y, rho), alpha in zip(history, reversed(alphas)):
            d = saxpy(s, d, a=alpha - rho * sdot(y, d))
        d = d.astype(float)
        slope, found = float(d @ g), False
        if slope < 0:
            t = min(1.0, 0.2 * np.sqrt(len(x) / (d @ d)))
            for _ in range(15):
                new = x + t * d
                fn, gn = objective(new, p)
                if fn <= f + 1e-4 * t * slope:
                    found = True
                    break
                t *= max(0.1, min(0.5, -slope * t / (2 * (fn - f - slope * t))))
        if not found:
            if not history:
                break
            history, gamma = [], len(x) / (10 * p)
            continue
        s, y = t * d, gn - g
        sy, yy = float(s @ y), float(y @ y)
        if sy > 1e-18 and yy > 1e-30:
            history = history[-6:] + [(s.astype(np.float32), y.astype(np.float32), 1 / sy)]
            gamma = sy / yy
        else:
            gamma *= 2
        x, f, g = new, fn, gn
    return x


def anneal(h, rate, first, last, now, end):
    """Optimise until `end`, while the exponent rises. Gives (score, heights, rate)."""
    x, objective = np.sqrt(h / h.mean()), Objective(len(h))
    if rate:
        middle = min(last / 3, max(3 * first, 250.0))
        x = adam(x, rate, first, middle, now, now() + 0.55 * (end - now()))
        first = middle
    count = 3 if rate else 5
    for k in range(count):
        x = np.sqrt(x * x / np.mean(x * x) + 1e-3 / first / 4**k)
        p = float(first * (last / first) ** (k / (count - 1)))
        x = lbfgs(objective, x, p, now, now() + (end - now()) / (count - k))
    return objective.score, objective.best, rate


def race(heights, rates, firsts, last, now, end):
    """Adam on a whole population at once, cooling until `end`. Gives the final heights."""
    single = np.float32
    x = np.sqrt(np.array([h / h.mean() for h in heights])).astype(single)
    n, began, k = x.shape[1], now(), 0
    rates, firsts = np.array(rates)[:, None], np.array(firsts)[:, None]
    m, v = np.zeros_like(x), np.zeros_like(x)
    padded = np.zeros((len(x), 2 * n), single)
    h = padded[:, :n]
    while True:
        if k % 8 == 0:
            t = (now() - began) / max(end - began, 1e-9)
            if t >= 1 or now() >= end:
                return x.astype(float) ** 2
            p = (firsts * (last / firsts) ** (t**2.5)).astype(single)
            floor = np.exp(-25 / p)
            x /= np.sqrt((x * x).mean(axis=1, keepdims=True))
            np.copyto(x, single(1e-4), where=abs(x) < 1e-4)
        k += 1
        np.multiply(x, x, out=h)
        spectrum = sfft.rfft(padded)
        u = sfft.irfft(spectrum * spectrum, overwrite_x=True)
        top = u.max(axis=1, keepdims=True)
        u *= 1 / top
        spread = 4 * u
        spread[:, 1:] += u[:, :-1]
        spread[:, :-1] += u[:, 1:]
        w = np.maximum(u, floor)
        np.log(w, out=w)
        w *= p
        np.exp(w, out=w)
        w *= (1 + 1 / p) / np.einsum("ij,ij->i", w, u)[:, None]
        spread *= 2 / np.einsum("ij,ij->i", spread, u)[:, None]
        w -= spread
        back = sfft.rfft(w, overwrite_x=True)
        back *= np.conjugate(spectrum, out=spectrum)
        g = sfft.irfft(back, overwrite_x=True)[:, :n] * (4 * n / top)
        g += 4 * n * (1 - 1 / p) / h.sum(axis=1, keepdims=True)
        g *= x
        m *= 0.95
        m += g
        g *= g
        v *= 0.99
        v += g
        np.sqrt(v, out=g)
        g += 1e-4
        np.divide(m, g, out=g)
        g *= (rates * (0.5 * min(1, k / 40) * ((1 - t) ** 1.2 + 0.01) * (1 - 0.99**k) ** 0.5)).astype(single)
        x -= g


import ctypes
import functools
import os
import subprocess
import tempfile

SOURCE = r"""
#include <math.h>
#ifdef __AVX__
#include <immintrin.h>
#endif
#define MX 32768
#define FOR(i,m) for(int i=0;i<(m);i++)
typedef float V __attribute__((vector_size(32)));
typedef int I __attribute__((vector_size(32)));
typedef struct{V r,i;}C;
static C H[MX],W[MX];
static V X[MX],M[MX],S[MX],U[2*MX+2];
static float tr[MX],ti[MX];
static int n,k;
static inline V all(float a){return (V){a,a,a,a,a,a,a,a};}
#ifdef __AVX__
static inline V vmax(V a,V b){return _mm256_max_ps(a,b);}
static inline V root(V a){return _mm256_sqrt_ps(a);}
#else
static inline V vmax(V a,V b){I m=a>b;return (V)(((I)a&m)|((I)b&~m));}
static inline V root(V a){FOR(l,8)a[l]=sqrtf(a[l]);return a;}
#endif
static inline C mul(C a,float r,float i){return (C){a.r*r-a.i*i,a.r*i+a.i*r};}
static inline C add(C a,C b){return (C){a.r+b.r,a.i+b.i};}
static inline C sub(C a,C b){return (C){a.r-b.r,a.i-b.i};}
/* Transforms modulo x^n - i: a product holds c[j] + i c[j+n]. */
static void forward(C*z,int m,int t){
  float r=tr[t],i=ti[t];
  if(m==2){C a=z[0],b=mul(z[1],r,i);z[0]=add(a,b);z[1]=sub(a,b);return;}
  int q=m/4;float r0=tr[2*t],i0=ti[2*t],r1=tr[2*t+1],i1=ti[2*t+1];
  FOR(j,q){
    C a=z[j],b=z[j+q],c=mul(z[j+2*q],r,i),d=mul(z[j+3*q],r,i);
    C e=add(a,c),f=mul(add(b,d),r0,i0),g=sub(a,c),h=mul(sub(b,d),r1,i1);
    z[j]=add(e,f);z[j+q]=sub(e,f);z[j+2*q]=add(g,h);z[j+3*q]=sub(g,h);
  }
  if(q>1)FOR(j,4)forward(z+j*q,q,4*t+j);
}
static void inverse(C*z,int m,int t){
  float r=tr[t],i=-ti[t];
  if(m==2){C a=z[0],b=z[1];z[0]=add(a,b);z[1]=mul(sub(a,b),r,i);return;}
  int q=m/4;float r0=tr[2*t],i0=-ti[2*t],r1=tr[2*t+1],i1=-ti[2*t+1];
  if(q>1)FOR(j,4)inverse(z+j*q,q,4*t+j);
  FOR(j,q){
    C a=z[j],b=z[j+q],c=z[j+2*q],d=z[j+3*q];
    C e=add(a,b),f=mul(sub(a,b),r0,i0),g=add(c,d),h=mul(sub(c,d),r1,i1);
    z[j]=add(e,g);z[j+q]=add(f,h);z[j+2*q]=mul(sub(e,g),r,i);z[j+3*q]=mul(sub(f,h),r,i);
  }
}
void load(const float*x,int size){
  static double angle[2*MX];
  n=size;k=0;angle[1]=1.5707963267948966;
  for(int t=1;t<n;t++){
    double s=angle[t]/2;tr[t]=cos(s);ti[t]=sin(s);angle[2*t]=s;angle[2*t+1]=s+3.141592653589793;
  }
  FOR(j,n){FOR(l,8)X[j][l]=x[8*j+l];M[j]=S[j]=all(0);}
  U[0]=U[2*n+1]=all(0);
}
void store(float*x){FOR(j,n)FOR(l,8)x[8*j+l]=X[j][l];}
static inline V power(V u,V p){
  V y=(u-1.0f)/(u+1.0f),t=vmax(p*y*(2.0f+0.7f*y*y),all(-24));
  t=1.0f+t*(1.0f/256);
  FOR(j,8)t*=t;
  return t;
}
void advance(const float*exponents,const float*rates,int count){
  V p=all(0),rate=all(0);
  FOR(l,8){p[l]=exponents[l];rate[l]=rates[l];}
  const float size=n;
  FOR(it,count){
    k++;
    V mass=all(0),top=all(0),sw=all(0),sq=all(0);
    FOR(j,n){V h=X[j]*X[j];mass+=h;H[j]=(C){h,all(0)};}
    forward(H,n,1);
    FOR(j,n){C a=H[j];W[j]=(C){a.r*a.r-a.i*a.i,2.0f*a.r*a.i};}
    inverse(W,n,1);
    FOR(j,n)top=vmax(top,vmax(W[j].r,W[j].i));
    V inv=1.0f/top,*u=U+1;
    FOR(j,n){
      V a=W[j].r*inv,b=W[j].i*inv,c=power(a,p),d=power(b,p);
      u[j]=a;u[j+n]=b;W[j]=(C){c,d};sw+=a*c+b*d;
    }
    FOR(j,n)sq+=u[j]*(4.0f*u[j]+2.0f*u[j+1])+u[j+n]*(4.0f*u[j+n]+2.0f*u[j+n+1]);
    V a=(1.0f+1.0f/p)/sw,b=2.0f/sq;
    FOR(j,n){
      W[j].r=a*W[j].r-b*(4.0f*u[j]+u[j-1]+u[j+1]);
      W[j].i=a*W[j].i-b*(4.0f*u[j+n]+u[j+n-1]+u[j+n+1]);
    }
    forward(W,n,1);
    FOR(j,n){C w=W[j],h=H[j];W[j]=(C){w.r*h.r+w.i*h.i,w.i*h.r-w.r*h.i};}
    inverse(W,n,1);
    a=(4*size)*inv;b=(4*size)*(1.0f-1.0f/p)/mass;
    float warm=0.5*(k<40?k/40.0:1)*sqrt(1-pow(0.99,k<3000?k:3000));
    V step=rate*warm,norm=root(size/mass);
    FOR(j,n){
      V g=(a*W[j].r+b)*X[j],m=0.95f*M[j]+g,s=0.99f*S[j]+g*g;
      M[j]=m;S[j]=s;
      V x=X[j]*norm-step*m/(root(s)+1e-4f);
      I tiny=x*x<all(1e-8f);
      X[j]=(V)(((I)x&~tiny)|((I)all(1e-4f)&tiny));
    }
  }
}
/* One function over all eight lanes. The last three FFT stages work on transposed blocks. */
typedef float L __attribute__((vector_size(32),aligned(4),may_alias));
static C T[1024][7];
static float line[131072+32] __attribute__((aligned(32)));
static inline void turn(V*a){
#ifdef __AVX__
  __m256 t[8],s[8];
  FOR(j,4){t[2*j]=_mm256_unpacklo_ps(a[2*j],a[2*j+1]);t[2*j+1]=_mm256_unpackhi_ps(a[2*j],a[2*j+1]);}
  FOR(j,2){
    s[4*j]=_mm256_shuffle_ps(t[4*j],t[4*j+2],0x44);s[4*j+1]=_mm256_shuffle_ps(t[4*j],t[4*j+2],0xEE);
    s[4*j+2]=_mm256_shuffle_ps(t[4*j+1],t[4*j+3],0x44);s[4*j+3]=_mm256_shuffle_ps(t[4*j+1],t[4*j+3],0xEE);
  }
  FOR(j,4){a[j]=_mm256_permute2f128_ps(s[j],s[j+4],0x20);a[j+4]=_mm256_permute2f128_ps(s[j],s[j+4],0x31);}
#else
  FOR(i,8)FOR(j,i){float t=a[i][j];a[i][j]=a[j][i];a[j][i]=t;}
#endif
}
static inline void transpose(C*z){
  V r[8],i[8];
  FOR(j,8){r[j]=z[j].r;i[j]=z[j].i;}
  turn(r);turn(i);
  FOR(j,8)z[j]=(C){r[j],i[j]};
}
static inline C times(C a,C b){return (C){a.r*b.r-a.i*b.i,a.r*b.i+a.i*b.r};}
static inline C over(C a,C b){return (C){a.r*b.r+a.i*b.i,a.i*b.r-a.r*b.i};}
static inline void fly(C*z,int d,C t){C a=z[0],b=times(z[d],t);z[0]=add(a,b);z[d]=sub(a,b);}
static inline void unfly(C*z,int d,C t){C a=z[0],b=z[d];z[0]=add(a,b);z[d]=over(sub(a,b),t);}
static inline void down(C*z,const C*t){
  transpose(z);
  FOR(c,4)fly(z+c,4,t[0]);
  FOR(g,2)FOR(c,2)fly(z+4*g+c,2,t[1+g]);
  FOR(g,4)fly(z+2*g,1,t[3+g]);
}
static inline void up(C*z,const C*t){
  FOR(g,4)unfly(z+2*g,1,t[3+g]);
  FOR(g,2)FOR(c,2)unfly(z+4*g+c,2,t[1+g]);
  FOR(c,4)unfly(z+c,4,t[0]);
  transpose(z);
}
static inline float total(V a){float s=0;FOR(l,8)s+=a[l];return s;}
void load_one(const float*x,int size){
  static double angle[131072];
  n=size/8;k=0;angle[1]=1.5707963267948966;
  for(int t=1;t<size;t++){double s=angle[t]/2;angle[2*t]=s;angle[2*t+1]=s+3.141592653589793;}
  for(int t=1;t<n;t++){tr[t]=cos(angle[t]/2);ti[t]=sin(angle[t]/2);}
  FOR(b,n/8)FOR(l,8)FOR(q,7){
    int t=n+8*b+l,node=q==0?t:q<3?2*t+q-1:4*t+q-3;
    T[b][q].r[l]=cos(angle[node]/2);T[b][q].i[l]=sin(angle[node]/2);
  }
  FOR(j,n){FOR(l,8)X[j][l]=x[8*j+l];M[j]=S[j]=all(0);}
  line[7]=line[8+2*size]=0;
}
#define AT(j) (*(L*)(line+8+(j)))
static float tilt;
static int probe; /* if set, advance_one only leaves the gradient in S */
void set_tilt(float t){tilt=t;}
void advance_one(float p,float rate,float beta,int count){
  const int m=n,N=8*n;const float size=N;const V pv=all(p);
  FOR(it,count){
    k++;
    V mass=all(0),top=all(0),sw=all(0),sq=all(0);
    FOR(j,m){V h=X[j]*X[j];mass+=h;H[j]=(C){h,all(0)};}
    forward(H,m,1);
    FOR(b,m/8){
      C*h=H+8*b,*w=W+8*b;
      down(h,T[b]);FOR(c,8)w[c]=times(h[c],h[c]);up(w,T[b]);
    }
    inverse(W,m,1);
    FOR(j,m)top=vmax(top,vmax(W[j].r,W[j].i));
    float peak=0;FOR(l,8)if(top[l]>peak)peak=top[l];
    float inv=1/peak;
    FOR(j,m){
      V a=W[j].r*inv,b=W[j].i*inv,c=power(a,pv),d=power(b,pv);
      AT(8*j)=a;AT(8*j+N)=b;W[j]=(C){c,d};sw+=a*c+b*d;
    }
    FOR(j,m){V a=AT(8*j),b=AT(8*j+N),c=AT(8*j+1),d=AT(8*j+N+1);sq+=a*(4.0f*a+2.0f*c)+b*(4.0f*b+2.0f*d);}
    float a=(1+1/p-tilt)/total(sw),b=2/total(sq),sum=total(mass);
    FOR(j,m){
      V c=4.0f*AT(8*j)+AT(8*j-1)+AT(8*j+1),d=4.0f*AT(8*j+N)+AT(8*j+N-1)+AT(8*j+N+1);
      W[j].r=a*W[j].r-b*c;W[j].i=a*W[j].i-b*d;
    }
    forward(W,m,1);
    FOR(q,m/8){
      C*h=H+8*q,*w=W+8*q;
      down(w,T[q]);FOR(c,8)w[c]=over(w[c],h[c]);up(w,T[q]);
    }
    inverse(W,m,1);
    a=4*size*inv;b=4*size*(1-1/p+tilt)/sum;
    if(probe){FOR(j,m)S[j]=(a*W[j].r+b)*X[j];return;}
    float step=rate*10*(1-beta)*(k<150?k/150.0:1)*sqrt(1-pow(0.99,k<3000?k:3000)),norm=sqrtf(size/sum);
    FOR(j,m){
      V g=(a*W[j].r+b)*X[j],u=beta*M[j]+g,s=0.99f*S[j]+g*g;
      M[j]=u;S[j]=s;
      V x=X[j]*norm-step*u/(root(s)+1e-4f);
      I tiny=x*x<all(1e-8f);
      X[j]=(V)(((I)x&~tiny)|((I)all(1e-4f)&tiny));
    }
  }
}
#define HIST 6
static V DS[HIST][8200],DY[HIST][8200],X0[8200],G0[8200],DIR[8200],PRE[8200];
static double rho[HIST],gam;
static int kept,head;
static float sharp;
static double inner(const V*a,const V*b){
  V s[4]={{0},{0},{0},{0}};
  for(int j=0;j<n;j+=4)FOR(c,4)s[c]+=a[j+c]*b[j+c];
  return total(s[0]+s[1]+s[2]+s[3]);
}
static void gradient(void){probe=1;tilt=0;advance_one(sharp,0,0,1);probe=0;}
void stage(float p,float lift,float knee){
  float scale=8.0*n/inner(X,X);
  FOR(j,n){V h=X[j]*X[j]*scale+lift;X[j]=root(h);PRE[j]=knee/(knee+h);}
  sharp=p;kept=head=0;gam=0.1/p;gradient();
  FOR(j,n)G0[j]=S[j];
}
void quasi_newton(int count){
  const int m=n;double al[HIST];
  FOR(it,count){
    FOR(j,m){DIR[j]=-G0[j];X0[j]=X[j];}
    FOR(q,kept){int i=(head-1-q+2*HIST)%HIST;float a=al[i]=rho[i]*inner(DS[i],DIR);FOR(j,m)DIR[j]-=a*DY[i][j];}
    float g=gam;
    FOR(j,m)DIR[j]*=g*PRE[j];
    FOR(q,kept){int i=(head-kept+q+2*HIST)%HIST;float a=al[i]-rho[i]*inner(DY[i],DIR);FOR(j,m)DIR[j]+=a*DS[i][j];}
    double slope=inner(DIR,G0);int ok=0;
    float t=fmin(1,0.1*sqrt(8.0*m/(inner(DIR,DIR)+1e-30)));
    if(slope<0)FOR(q,12){
      FOR(j,m){V x=X0[j]+t*DIR[j];I tiny=x*x<all(1e-12f);X[j]=(V)(((I)x&~tiny)|((I)all(1e-6f)&tiny));}
      gradient();
      double after=inner(DIR,S);
      if(after<-0.7*slope){ok=1;break;}
      t*=fmax(0.15,fmin(0.6,slope/(slope-after)));
    }
    if(!ok){FOR(j,m)X[j]=X0[j];kept=0;gam=0.1/sharp;continue;}
    V*s=DS[head],*y=DY[head],weighted=all(0);
    FOR(j,m){s[j]=X[j]-X0[j];y[j]=S[j]-G0[j];G0[j]=S[j];weighted+=y[j]*y[j]*PRE[j];}
    double sy=inner(s,y),yy=total(weighted);
    if(sy>1e-20&&yy>1e-20){rho[head]=1/sy;gam=sy/yy;head=(head+1)%HIST;if(kept<HIST)kept++;}
    else{if(kept==HIST)kept--;gam=fmin(2*gam,100);}
  }
}
"""


@functools.lru_cache(None)
def library():
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = os.path.join(folder, "a.c"), os.path.join(folder, "a.so")
            with open(source, "w") as file:
                file.write(SOURCE)
            command = ["cc", "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC", source, "-o", target, "-lm"]
            subprocess.run(command, check=True, capture_output=True)
            lib = ctypes.CDLL(target)
    except (OSError, subprocess.SubprocessError):
        return None
    p, i = ctypes.c_void_p, ctypes.c_int
    lib.load.argtypes, lib.store.argtypes, lib.advance.argtypes = [p, i], [p], [p, p, i]
    lib.load.restype = lib.store.restype = lib.advance.restype = None
    lib.load_one.argtypes, lib.advance_one.argtypes = [p, i], [ctypes.c_float] * 3 + [i]
    lib.load_one.restype = lib.advance_one.restype = None
    lib.set_tilt.argtypes, lib.set_tilt.restype = [ctypes.c_float], None
    lib.stage.argtypes, lib.stage.restype = [ctypes.c_float] * 3, None
    lib.quasi_newton.argtypes, lib.quasi_newton.restype = [i], None
    return lib


def race_of_eight(heights, rates, firsts, last, now, end):
    """`race` in C, for eight members whose length is a power of two, up to 32768."""
    lib = library()
    if lib is None:
        return race(heights, rates, firsts, last, now, end)
    x = np.ascontiguousarray(np.sqrt(np.array([h / h.mean() for h in heights])).T, dtype=np.float32)
    rates, firsts, began = np.array(rates), np.array(firsts), now()
    lib.load(x.ctypes.data, len(x))
    while (moment := now()) < end:
        t = (moment - began) / (end - began)
        p = (firsts * (last / firsts) ** (t**2.5)).astype(np.float32)
        rate = (rates * ((1 - t) ** 1.2 + 0.004)).astype(np.float32)
        lib.advance(p.ctypes.data, rate.ctypes.data, 10)
    lib.store(x.ctypes.data)
    return np.ascontiguousarray(x.T, dtype=float) ** 2


def trimmed(h):
    mass = np.cumsum(h) / h.sum()
    return h[np.searchsorted(mass, 2e-4):np.searchsorted(mass, 1 - 2e-4) + 1]


def fitted(h, size):
    """Pad with zeros, or squeeze while keeping the mass in place."""
    if len(h) <= size:
        return np.pad(h, ((size - len(h)) // 2, (size - len(h) + 1) // 2))
    area = np.interp(np.linspace(0, len(h), size + 1), np.arange(len(h) + 1), np.r_[0, np.cumsum(h)])
    return np.diff(area).clip(0)


def grafted(h, change, rng):
    """Change the length by about this share, by repeating or removing stretches that match in phase."""
    pieces = int(rng.integers(1, 5))
    for _ in range(pieces):
        n, x = len(h), np.sqrt(h)
        lag, width = abs(change) * n / pieces, n // 8
        low, high = max(2, int(0.65 * lag)), int(1.35 * lag) + 8
        if width < 8 or n - high - width <= n // 30:
            break
        a = int(rng.integers(n // 30, n - high - width))
        window = x[a:a + width]
        lag = low + int(np.correlate(x[a + low:a + high + width], window - window.mean()).argmax())
        h = np.r_[h[:a + lag], h[a:]] if change > 0 else np.r_[h[:a], h[a + lag:]]
    return h


def cycle(h, first, last, knee, now, end):
    """L-BFGS from a soft maximum to a sharp one. Heights above `knee` take smaller steps."""
    lib = library()
    if lib is None:
        return anneal(h, 0.0, first, last, now, end)[1]
    x = np.sqrt(h / h.mean()).astype(np.float32)
    lib.load_one(x.ctypes.data, len(x))
    weights = [3, 2.5, 2, 1.5, 1.2, 1]
    for k, p in enumerate(np.geomspace(first, last, len(weights))):
        stop = now() + (end - now()) * weights[k] / sum(weights[k:])
        lib.stage(float(p), float(0.05 / p / 2**k), knee)
        while now() < stop:
            lib.quasi_newton(10)
    lib.store(x.ctypes.data)
    return x.astype(float) ** 2


def solo(h, rate, first, memory, now, end, tilt=0.0):
    """One long anneal. The length is a power of two, up to 65536, and the momentum is 1 - 1 / memory."""
    lib, last = library(), max(6000.0, len(h) / 3)
    if lib is None:
        return race([h], [rate], [first], last, now, end)[0]
    x, began = np.sqrt(h / h.mean()).astype(np.float32), now()
    lib.load_one(x.ctypes.data, len(x))
    while (moment := now()) < end:
        t = (moment - began) / (end - began)
        p = first * (last / first) ** (0.3 * t + 0.7 * t**4)
        lib.set_tilt(tilt * max(0.0, 1 - 2 * t))
        lib.advance_one(p, rate * (1 - t) ** 1.4 + 2e-4, 1 - 1 / memory, 20)
    lib.store(x.ctypes.data)
    return x.astype(float) ** 2


def fresh(n, rng):
    i, u = np.arange(n), rng.random()
    t, h = i / n, rng.exponential(size=n) ** rng.uniform(0.3, 2.5)
    if u < 0.65:
        period = int(round(n**0.5 * 2 ** rng.uniform(-2.7, 0.4)))
        comb = (i % period < rng.integers(1, 2 + period // 5)) + 10 ** rng.uniform(-3, -1)
        comb = comb / comb.mean()
        if rng.random() < 0.5:
            comb[t < rng.uniform(0.02, 0.5)] = rng.uniform(0.5, 5)
        h = comb * h ** rng.uniform(0.1, 1)
    if rng.random() < 0.6:
        h = h / (t + 10 ** rng.uniform(-3, -1)) ** 0.5
    if rng.random() < 0.4:
        gap = rng.uniform(0.02, 0.4)
        h[(t > gap) & (t < gap + rng.uniform(0.1, 0.45))] *= 0.01
    if rng.random() < 0.4:
        width = int(rng.integers(1, 16))
        h[:width] += h.sum() * rng.uniform(0.05, 0.6) / width
    return h


def more_teeth(h):
    """Twice the length, with each period of the comb used twice."""
    n = len(h)
    x = np.sqrt(h)
    power = abs(sfft.rfft(x - x.mean(), 16 * n))
    low = 16 * 14
    period = 16 * n / (low + power[low:6 * n].argmax())
    if abs(period - round(period)) < 0.03:
        period = round(period)
    i = np.arange(2 * n)
    shift = np.rint(period * np.ceil(np.floor(i / period) / 2)).astype(int)
    return h[(i - shift).clip(0, n - 1)]


def search(kind, n, seconds, seed, start, pool=None):
    """Evolve the comb along its tooth axis, then refine it and anneal for a long time."""
    rng, cpu, wall = np.random.default_rng(seed), time.process_time(), time.monotonic()
    archive = {}

    def now():
        return max(time.process_time() - cpu, (time.monotonic() - wall) / 3)

    def between(low, high):
        return float(low * (high / low) ** rng.random())

    def add(h):
        if h is None or not np.isfinite(h).all():
            return -1.0
        score = true_score(h)
        if score > archive.get(len(h), (-1.0, None))[0]:
            archive[len(h)] = (score, h)
        return score

    def champion():
        return max(archive.values(), key=lambda item: item[0])

    def scaled(h, size):
        if len(h) < size:
            h = np.repeat(h, size // len(h))
            if len(h) < 0.92 * size:
                h = np.repeat(h, 6)
        return fitted(h, size)

    def trial(h, genes, stop):
        size = len(h)
        h = h / h.mean() * np.exp(0.08 * rng.normal(size=size)) + 0.002 * rng.exponential(size=size)
        h = solo(h, *genes, now, now() + 0.86 * (stop - now()))
        if np.isfinite(h).all():
            h = cycle(h, size / 10, max(8000.0, 0.9 * size), 2.0, now, stop)
        return add(h), h, genes

    def changed(h, size):
        h = trimmed(h if h[:len(h) // 2].sum() > 0.5 * h.sum() else h[::-1])
        if len(h) > 500:
            u, period = rng.random(), comb_period(h, rng)
            if u < 0.4:
                h = retoothed(h, between(1.05, 2.2), period, rng)
            elif u < 0.6:
                h = retoothed(h, between(0.5, 0.95), period, rng)
            elif u < 0.72:
                h = healed(h, period, rng)
            else:
                h = grafted(h, between(0.03, 0.4) * rng.choice([-0.6, 1, 1]), rng)
        if rng.random() < 0.4:  # room to grow at the light end
            h = np.r_[h, np.zeros(int(len(h) * between(0.02, 0.2)))]
        return scaled(h, size)

    for entry in pool or []:
        if "h" in entry:
            add(np.array(entry["h"], dtype=float))
    if start is not None:
        start = np.array(start, dtype=float)
        start_score = add(start.clip(0))
    library()

    if not archive or champion()[0] < 0.93:
        while now() < 0.2 * seconds or not archive:
            genes = (between(0.03, 0.3), between(20, 200), 35.0)
            trial(nested(4096, rng.random(13)), genes, now() + 0.004 * seconds)

    # Only this run's results compete, so that the test is fair. Each stage opens with an unchanged parent.
    tribe = [(0.0, champion()[1], (0.12, 150.0, 40.0))]
    for size, runs, share in ((16384, 26, 0.48), (32768, 5, 0.72)):
        found = []
        for k in range(runs):
            group = found if len(found) > 2 else tribe
            _, h, genes = group[int(len(group) * rng.random() ** 3) if k else 0]
            if k:
                genes = np.clip([g * between(0.55, 1.9) for g in genes], [0.03, 30, 12], [0.8, 1200, 120])
                genes = tuple(map(float, genes))
            h = changed(h, size) if k and k % 6 != 3 else scaled(h, size)
            item = trial(h, genes, now() + max(0.01, (share * seconds - now()) / (runs - k)))
            if item[0] > 0:
                found = sorted(found + [item], key=lambda item: -item[0])[:4]
        tribe = found or tribe

    score, h, (rate, first, memory) = tribe[0]
    if score > champion()[0] - 0.0005:
        genes = (0.7 * rate, 1.5 * first, memory)
    else:
        h, genes = champion()[1], (between(0.04, 0.08), 600.0, 70.0)
    trial(scaled(h, 65536), genes, 0.97 * seconds)
    add(anneal(champion()[1], 0.0, 80000.0, 400000.0, now, seconds - 0.15)[1])

    score, best = champion()
    if start is not None and score <= start_score:
        best = start
    return {"best": best, "pool": [{"h": np.round(h, 7).tolist(), "rate": 0.1} for _, h in archive.values()]}
# EVOLVE-BLOCK-END
