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
import ctypes
import os
import subprocess
import tempfile

SOURCE = r"""
#include <math.h>
#include <string.h>
#include <time.h>
#ifdef __AVX__
#include <immintrin.h>
#endif
#define MX 8192
#define HIST 8
#define FOR(i,m) for(int i=0;i<(m);i++)
#define CP(a,b) memcpy(a,b,sizeof(V)*m)
typedef double V __attribute__((vector_size(32)));
typedef long long I __attribute__((vector_size(32)));
typedef struct{V r,i;}C;
static C H[MX],W[MX],T[MX/4][3];
static V X[MX],G[MX],B[MX];
static double tr[MX],ti[MX],record,c0,m0;
static int m,N;
/* Heights are x*x - depth*mean(x*x). Only points with depth 0 can become the record. */
static double depth,deepest;
void set_depth(double d){deepest=d;}
static unsigned long long st;
static inline double U(void){st^=st<<13;st^=st>>7;st^=st<<17;return (long long)(st>>11)*(1.0/9007199254740992.0);}
static double clk(clockid_t c){struct timespec t;clock_gettime(c,&t);return t.tv_sec+1e-9*t.tv_nsec;}
double elapsed(void){return fmax(clk(CLOCK_PROCESS_CPUTIME_ID)-c0,(clk(CLOCK_MONOTONIC)-m0)/3);}
void begin(int seed){st=seed*0x9E3779B97F4A7C15ULL;c0=clk(CLOCK_PROCESS_CPUTIME_ID);m0=clk(CLOCK_MONOTONIC);}
static inline V all(double a){return (V){a,a,a,a};}
static inline double total(V a){return a[0]+a[1]+a[2]+a[3];}
#ifdef __AVX__
static inline V vmax(V a,V b){return _mm256_max_pd(a,b);}
static inline V root(V a){return _mm256_sqrt_pd(a);}
static inline void turn(V*a){
  V p=_mm256_unpacklo_pd(a[0],a[1]),q=_mm256_unpackhi_pd(a[0],a[1]);
  V r=_mm256_unpacklo_pd(a[2],a[3]),s=_mm256_unpackhi_pd(a[2],a[3]);
  a[0]=_mm256_permute2f128_pd(p,r,0x20);a[1]=_mm256_permute2f128_pd(q,s,0x20);
  a[2]=_mm256_permute2f128_pd(p,r,0x31);a[3]=_mm256_permute2f128_pd(q,s,0x31);
}
#else
static inline V vmax(V a,V b){I k=(I)(a>b);return (V)(((I)a&k)|((I)b&~k));}
static inline V root(V a){FOR(l,4)a[l]=sqrt(a[l]);return a;}
static inline void turn(V*a){FOR(i,4)FOR(j,i){double t=a[i][j];a[i][j]=a[j][i];a[j][i]=t;}}
#endif
static inline C mul(C a,double r,double i){return (C){a.r*r-a.i*i,a.r*i+a.i*r};}
static inline C add(C a,C b){return (C){a.r+b.r,a.i+b.i};}
static inline C sub(C a,C b){return (C){a.r-b.r,a.i-b.i};}
static inline C times(C a,C b){return (C){a.r*b.r-a.i*b.i,a.r*b.i+a.i*b.r};}
static inline C over(C a,C b){return (C){a.r*b.r+a.i*b.i,a.i*b.r-a.r*b.i};}
/* Transforms modulo x^N - i: a product holds c[j] + i c[j+N]. */
static void forward(C*z,int n,int t){
  double r=tr[t],i=ti[t];
  if(n==2){C a=z[0],b=mul(z[1],r,i);z[0]=add(a,b);z[1]=sub(a,b);return;}
  int q=n/4;double r0=tr[2*t],i0=ti[2*t],r1=tr[2*t+1],i1=ti[2*t+1];
  FOR(j,q){
    C a=z[j],b=z[j+q],c=mul(z[j+2*q],r,i),d=mul(z[j+3*q],r,i);
    C e=add(a,c),f=mul(add(b,d),r0,i0),g=sub(a,c),h=mul(sub(b,d),r1,i1);
    z[j]=add(e,f);z[j+q]=sub(e,f);z[j+2*q]=add(g,h);z[j+3*q]=sub(g,h);
  }
  if(q>1)FOR(j,4)forward(z+j*q,q,4*t+j);
}
static void inverse(C*z,int n,int t){
  double r=tr[t],i=-ti[t];
  if(n==2){C a=z[0],b=z[1];z[0]=add(a,b);z[1]=mul(sub(a,b),r,i);return;}
  int q=n/4;double r0=tr[2*t],i0=-ti[2*t],r1=tr[2*t+1],i1=-ti[2*t+1];
  if(q>1)FOR(j,4)inverse(z+j*q,q,4*t+j);
  FOR(j,q){
    C a=z[j],b=z[j+q],c=z[j+2*q],d=z[j+3*q];
    C e=add(a,b),f=mul(sub(a,b),r0,i0),g=add(c,d),h=mul(sub(c,d),r1,i1);
    z[j]=add(e,g);z[j+q]=add(f,h);z[j+2*q]=mul(sub(e,g),r,i);z[j+3*q]=mul(sub(f,h),r,i);
  }
}
static inline void transpose(C*z){
  V r[4],i[4];
  FOR(j,4){r[j]=z[j].r;i[j]=z[j].i;}
  turn(r);turn(i);
  FOR(j,4)z[j]=(C){r[j],i[j]};
}
static inline void fly(C*z,int d,C t){C a=z[0],b=times(z[d],t);z[0]=add(a,b);z[d]=sub(a,b);}
static inline void unfly(C*z,int d,C t){C a=z[0],b=z[d];z[0]=add(a,b);z[d]=over(sub(a,b),t);}
static inline void down(C*z,const C*t){transpose(z);fly(z,2,t[0]);fly(z+1,2,t[0]);fly(z,1,t[1]);fly(z+2,1,t[2]);}
static inline void up(C*z,const C*t){unfly(z,1,t[1]);unfly(z+2,1,t[2]);unfly(z,2,t[0]);unfly(z+1,2,t[0]);transpose(z);}
static void plan(int size){
  static double angle[8*MX];
  if(size==N)return;
  N=size;m=N/4;angle[1]=1.5707963267948966;
  for(int t=1;t<N;t++){double s=angle[t]/2;angle[2*t]=s;angle[2*t+1]=s+3.141592653589793;}
  for(int t=1;t<m;t++){tr[t]=cos(angle[t]/2);ti[t]=sin(angle[t]/2);}
  FOR(b,m/4)FOR(l,4)FOR(q,3){
    int t=m+4*b+l,node=q?2*t+q-1:t;
    T[b][q].r[l]=cos(angle[node]/2);T[b][q].i[l]=sin(angle[node]/2);
  }
}
static inline V expo(V t){
  t=vmax(t,all(-30))*(1.0/64);
  V s=t*t,e=(1.0+t)+s*((0.5+t*(1.0/6))+s*((1.0/24+t*(1.0/120))+s*(1.0/720)));
  FOR(j,6)e*=e;
  return e;
}
/* N times the smoothed maximum of h = x*x, and its gradient. Remembers the best true value. */
static double eval(const V*x,V*g,double tau){
  V mass=all(0),top=all(0),sw=all(0),sc=all(0);
  FOR(j,m){V h=x[j]*x[j];mass+=h;H[j]=(C){h,all(0)};}
  if(depth>0){double shift=depth*total(mass)/N;FOR(j,m)H[j].r-=shift;mass*=1-depth;}
  forward(H,m,1);
  FOR(b,m/4){C*h=H+4*b,*w=W+4*b;down(h,T[b]);FOR(c,4)w[c]=times(h[c],h[c]);up(w,T[b]);}
  inverse(W,m,1);
  FOR(j,m)top=vmax(top,vmax(W[j].r,W[j].i));
  double sum=total(mass),k=2/(sum*sum),peak=fmax(fmax(top[0],top[1]),fmax(top[2],top[3])),s=k/tau;
  if(depth==0&&k*peak<record&&k*peak>1){record=k*peak;CP(B,x);}
  FOR(j,m){
    V a=W[j].r,b=W[j].i,c=expo((a-peak)*s),d=expo((b-peak)*s);
    W[j]=(C){c,d};sw+=c+d;sc+=a*c+b*d;
  }
  forward(W,m,1);
  FOR(b,m/4){C*h=H+4*b,*w=W+4*b;down(w,T[b]);FOR(c,4)w[c]=over(w[c],h[c]);up(w,T[b]);}
  inverse(W,m,1);
  double z=total(sw),a=4*k*N/z,b=4*k*N*total(sc)/(z*sum);
  if(depth>0){V t=all(0);FOR(j,m)t+=W[j].r;b+=depth*(a*total(t)/N-b);}
  FOR(j,m)g[j]=(a*W[j].r-b)*x[j];
  return N*(k*peak+tau*log(z));
}
static inline double dot(const V*a,const V*b){
  V s[4]={{0},{0},{0},{0}};
  for(int j=0;j<m;j+=4)FOR(c,4)s[c]+=a[j+c]*b[j+c];
  return total(s[0]+s[1]+s[2]+s[3]);
}
/* Steps from `active` on are held at zero, where their gradient is zero too. */
static int active=1<<30;
void set_active(int a){active=a;}
static void mask(void){for(int i=active;i<N;i++)X[i/4][i%4]=0;}
static void lift(double least){double s=N/dot(X,X);FOR(j,m)X[j]=root(X[j]*X[j]*s+least);mask();}
static void lbfgs(double tau,double end){
  static V store[2*HIST*(MX+3)],w[MX],h[MX],d[MX];
  V*S[HIST],*Y[HIST];
  FOR(j,HIST){S[j]=store+2*j*(m+3);Y[j]=S[j]+m+3;}
  static V pre[MX];
  FOR(i,m)pre[i]=2.0/(2.0+X[i]*X[i]);
  double rho[HIST],al[HIST],gam=0.1*tau,f=eval(X,G,tau),old=f;int cnt=0,top=0;
  for(int it=1;;it++){
    if(it%10==0&&elapsed()>end)break;
    if(it%100==0){if(old-f<1e-4*tau*N)break;old=f;}
    FOR(i,m)d[i]=-G[i];
    FOR(q,cnt){int j=(top-1-q+2*HIST)%HIST;double a=al[j]=rho[j]*dot(S[j],d);V*y=Y[j];FOR(i,m)d[i]-=a*y[i];}
    FOR(i,m)d[i]*=gam*pre[i];
    FOR(q,cnt){int j=(top-cnt+q+2*HIST)%HIST;double a=al[j]-rho[j]*dot(Y[j],d);V*s=S[j];FOR(i,m)d[i]+=a*s[i];}
    double dg=dot(d,G),t=fmin(1,0.2*sqrt(N/(dot(d,d)+1e-300))),fn=f;int ok=0;
    if(dg<0)FOR(q,20){
      FOR(i,m)w[i]=X[i]+t*d[i];
      fn=eval(w,h,tau);
      if(fn<=f+1e-4*t*dg){ok=1;break;}
      t*=fmax(0.1,fmin(0.5,-dg*t/(2*(fn-f-dg*t))));
    }
    if(!ok){if(!cnt)break;cnt=0;gam=0.1*tau;continue;}
    V*s=S[top],*y=Y[top];
    FOR(i,m){s[i]=w[i]-X[i];y[i]=h[i]-G[i];X[i]=w[i];G[i]=h[i];}
    f=fn;
    FOR(i,m)d[i]=y[i]*pre[i];
    double sy=dot(s,y),yy=dot(y,d);
    if(sy>1e-25&&yy>1e-50){rho[top]=1/sy;gam=sy/yy;top=(top+1)%HIST;if(cnt<HIST)cnt++;}
    else{if(cnt==HIST)cnt--;gam*=2;}
  }
}
static void adam(double rate,double first,double last,double memory,double noise,double end){
  static V M[MX],S[MX];
  double began=elapsed(),beta=1-1/memory,t;int k=0;
  FOR(j,m)M[j]=S[j]=all(0);
  while((t=elapsed())<end){
    t=(t-began)/(end-began);
    depth=deepest*pow(fmax(0,1-t/0.8),1.5);
    double tau=first*pow(last/first,t*t),r=rate*(1.01-t),norm=sqrt(N/dot(X,X)),kick=noise*r;
    FOR(j,m){
      V x=X[j]*norm+kick*(V){U()-0.5,U()-0.5,U()-0.5,U()-0.5};
      I tiny=(I)(x*x<all(1e-8));
      X[j]=(V)(((I)x&~tiny)|((I)all(1e-4)&tiny));
    }
    mask();
    FOR(it,12){
      k++;eval(X,G,tau);
      double step=r*10*(1-beta)*fmin(1,k/80.0)*(k<600?sqrt(1-pow(0.99,k)):1);
      FOR(j,m){V g=G[j];M[j]=beta*M[j]+g;S[j]=0.99*S[j]+g*g;X[j]-=step*M[j]/(root(S[j])+1e-4);}
    }
  }
}
/* Descend only as far as the softness `last`, and give the smoothed value there. */
double explore(double*h,int size,double rate,double first,double last,double memory,double noise,double end){
  plan(size);record=0;
  FOR(j,m)FOR(l,4)X[j][l]=sqrt(h[4*j+l]);
  lift(1e-4);
  double t=elapsed();
  if(rate>0){adam(rate,first,2*last,memory,noise,t+0.6*(end-t));first=2*last;}
  int count=rate>0?2:4;
  FOR(k,count){
    double tau=first*pow(last/first,k/(count-1.0));
    t=elapsed();lift(0.1*tau);lbfgs(tau,t+(end-t)/(count-k));
  }
  FOR(j,m)FOR(l,4)h[4*j+l]=X[j][l]*X[j][l];
  return eval(X,G,last)/N;
}
double anneal(double*h,int size,double rate,double first,double last,double memory,double noise,double end){
  plan(size);record=1e9;
  FOR(j,m)FOR(l,4)X[j][l]=sqrt(h[4*j+l]);
  lift(1e-12);CP(B,X);
  int count=6;
  if(rate>0){
    double t=elapsed(),middle=fmin(first/3,2e-3);
    adam(rate,first,middle,memory,noise,t+0.62*(end-t));
    first=fmax(middle,last);count=4;
  }else if(deepest>0){
    double stop=elapsed(),middle=fmin(first/3,2e-3);
    stop+=0.65*(end-stop);
    FOR(k,14){
      double t=elapsed(),tau=first*pow(middle/first,k/13.0);
      depth=deepest*pow(1-k/14.0,2);
      lift(0.3*tau);lbfgs(tau,t+(stop-t)/(14-k));
    }
    first=fmax(middle,last);count=4;
  }
  depth=0;
  FOR(k,count){
    double t=elapsed(),tau=first*pow(last/first,k/(count-1.0));
    lift(0.05*tau);lbfgs(tau,t+(end-t)/(count-k));
  }
  FOR(j,m)FOR(l,4)h[4*j+l]=B[j][l]*B[j][l];
  return record;
}
"""


def library():
    with tempfile.TemporaryDirectory() as folder:
        source, target = os.path.join(folder, "a.c"), os.path.join(folder, "a.so")
        with open(source, "w") as file:
            file.write(SOURCE)
        for flags in (["-O3", "-march=native", "-fno-math-errno"], ["-O2"]):
            command = ["cc", *flags, "-shared", "-fPIC", source, "-o", target, "-lm"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                break
        lib = ctypes.CDLL(target)
    d = ctypes.c_double
    lib.begin.argtypes, lib.begin.restype, lib.elapsed.restype = [ctypes.c_int], None, d
    lib.set_depth.argtypes, lib.set_depth.restype = [d], None
    lib.set_active.argtypes, lib.set_active.restype = [ctypes.c_int], None
    for function in (lib.anneal, lib.explore):
        function.argtypes, function.restype = [ctypes.c_void_p, ctypes.c_int] + [d] * 6, d
    return lib


def true_score(h):
    return float(2 * len(h) * np.fft.irfft(np.fft.rfft(h, 2 * len(h)) ** 2).max() / h.sum() ** 2)


def resampled(h, size):
    area = np.interp(np.linspace(0, len(h), size + 1), np.arange(len(h) + 1), np.r_[0, np.cumsum(h)])
    h = np.diff(area).clip(0)
    return h / h.mean()


def fresh(size, rng):
    """Noise on an envelope that usually rises at one or both ends."""
    t = (np.arange(size) + 0.5) / size
    envelope = t ** -rng.uniform(0, 0.6) + rng.random() * (1 - t) ** -rng.uniform(0, 0.5)
    h = envelope * rng.exponential(size=size) ** rng.uniform(0.1, 1.5)
    return h / h.mean()


def search(kind, n, seconds, seed, start, pool=None):
    """A population of annealing runs, refined level by level. Lengths are powers of two."""
    rng, lib = np.random.default_rng(seed), library()
    lib.begin(int(rng.integers(1, 2**31 - 1)))
    now, levels = lib.elapsed, {}

    def between(low, high):
        return float(low * (high / low) ** rng.random())

    def add(score, h, genes):
        if score < 10:
            kept = []
            for item in sorted(levels.get(len(h), []) + [(score, h, genes)], key=lambda item: item[0]):
                if not kept or item[0] - kept[-1][0] > 3e-5:
                    kept.append(item)
            levels[len(h)] = kept[:6]

    def run(h, genes, last, end):
        h = np.ascontiguousarray(h / h.mean(), dtype=float)
        rate, first, memory, noise = genes
        add(lib.anneal(h.ctypes.data, len(h), rate, max(first, last), last, memory, noise, end), h, genes)

    def champion():
        return min((group[0] for group in levels.values()), key=lambda item: item[0])

    old = [(entry["h"], tuple(entry["genes"])) for entry in pool or []]
    if start is not None:
        start = np.array(start, dtype=float)
        old.append((start, (0.05, 0.005, 25.0, 1.0)))
    for h, genes in old:
        h = resampled(np.array(h, dtype=float).clip(0), 2 ** int(np.clip(np.ceil(np.log2(len(h))), 8, 15)))
        add(true_score(h), h, genes)

    def quick(h, genes, rivals=(), count=1, effort=1.0):
        """A short anneal at any length, dropped halfway if it cannot compete with `rivals`.

        Gives (score, heights, genes, outline, soft value), with the heavy end first.
        """
        length, size = len(h), 1 << (len(h) - 1).bit_length()
        z, scale = np.zeros(size), size / length
        z[:length] = h / h.mean()
        rate, first, memory, noise = genes
        lib.set_active(length)
        budget, tau = effort * 4.5e-5 * size * (size / 128) ** 0.15, 1.2e-3 * (256 / size) ** 0.4
        stop = now() + (0.55 if rate else 0.4) * budget
        soft = lib.explore(z.ctypes.data, size, rate, first * scale, tau * scale, memory, noise, stop) / scale
        soft -= tau * np.log(length)
        outline = np.sqrt(resampled(z[:length], 80) / 80)
        bars = [other[4] + 0.08 * tau for other in rivals if other[3] @ outline > 0.985]
        if len(rivals) >= count:
            bars.append(max(other[4] for other in rivals) + 0.15 * tau)
        if not soft < min(bars, default=10.0):
            lib.set_active(1 << 30)
            return (1e9,)
        stop = now() + 0.7 * budget
        score = lib.anneal(z.ctypes.data, size, 0.0, tau * scale, 0.07 * tau * scale, memory, noise, stop) / scale
        lib.set_active(1 << 30)
        h = z[:length] / z[:length].mean()
        if h[:length // 20].sum() < h[-(length // 20):].sum():
            h = h[::-1].copy()
        return score, h, genes, np.sqrt(resampled(h, 80) / 80), soft + (0.15 * tau if effort > 1 else 0.0)

    def admitted(tribe, item, count):
        """Of two functions with nearly the same outline, only the better stays."""
        if not item[0] < 10 or (len(tribe) >= count and item[0] > tribe[-1][0]):
            return tribe
        alike = [other[3] @ item[3] > 0.985 for other in tribe]
        if any(same and other[0] <= item[0] for same, other in zip(alike, tribe)):
            return tribe
        return sorted([other for same, other in zip(alike, tribe) if not same] + [item], key=lambda t: t[0])[:count]

    def mutated(h, other):
        h, length, u = h.copy(), len(h), rng.random()
        width = max(2, int(length * between(0.02, 0.3)))
        a = int(rng.integers(length - width))
        if u < 0.25:  # insert or delete steps
            a, cut = rng.choice([1, a, a, length - width]), 1 + width // 6
            h = np.r_[h[:a], h[a + cut:]] if rng.random() < 0.5 else np.r_[h[:a + cut], h[a:]]
        elif u < 0.4:
            h = resampled(h, int(length * between(0.8, 1.3)))
        elif u < 0.55:  # move a spike
            i, j = int(np.argmax(h * rng.random(length) ** 3)), int(rng.integers(length))
            h[i], h[j] = h[j], h[i]
        elif u < 0.7:
            h[a:a + width] = h[a:a + width].mean() * rng.exponential(size=width)
        elif u < 0.83:
            h[a:] = resampled(other, length)[a:]
        spread = between(0.05, 0.4) if u < 0.83 else between(0.3, 1.2)
        return h * np.exp(spread * rng.normal(size=len(h))) + 0.15 * spread * rng.exponential(size=len(h))

    # Thousands of short trials, on ever longer functions, seeded with coarse copies of the champion.
    tribe, leader = [], champion() if levels else None
    shares = (0.05, 0.26, 0.52, 0.72, 0.81) if leader and leader[0] < 1.506 else (0.17, 0.4, 0.6, 0.74, 0.81)
    for size, share, count in zip((128, 256, 512, 1024, 2048), shares, (30, 26, 16, 8, 4)):
        below, tribe, began, trials = tribe, [], now(), 0
        waiting = list(levels.get(size, [])[:2])
        if leader:
            copies = 12 if size <= 512 else 3
            for length in np.linspace(size, 0.7 * size, copies).astype(int):
                item = quick(resampled(leader[1], int(length)), (0.0, 3e-3, 25.0, 1.0), effort=1.5)
                tribe = admitted(tribe, item, count)
        while now() < share * seconds or not tribe:
            progress, trials = min(1.0, (now() - began) / max(share * seconds - began, 1e-9)), trials + 1
            rate = 0.0 if rng.random() < 0.5 else between(0.02, 0.5)
            genes = (rate, between(2e-3, 6e-2), between(8, 60), between(0.1, 5))
            if below and (trials <= len(below) or rng.random() < 0.1):
                h = np.repeat(below[(trials - 1) % len(below)][1], 2)
                h = h * np.exp(0.2 * rng.normal(size=len(h))) + 0.02 * rng.exponential(size=len(h))
                if trials <= len(below):
                    genes = (0.0, 4e-3, 25.0, 1.0)
            elif not tribe or (size <= 256 and rng.random() < (0.05 if below or progress > 0.25 else 1)):
                h = fresh(int(rng.integers(3 * size // 8, size + 1)), rng)
            elif waiting and progress > 0.15:
                h, genes = waiting.pop()[1], (0.0, 2e-3, 25.0, 1.0)
            else:
                parent = tribe[int(len(tribe) * rng.random() ** (1 + 2 * progress))]
                h = mutated(parent[1], tribe[rng.integers(len(tribe))][1])
                if rng.random() < 0.4:
                    genes = (min(0.7, parent[2][0] * between(0.7, 1.5)), genes[1], *parent[2][2:])
            if not 48 <= len(h) <= size:
                h = resampled(h, int(np.clip(len(h), 48, size)))
            tribe = admitted(tribe, quick(h, genes, tribe, count), count)
        for _, h, *_ in tribe[:2] if size >= 256 else []:
            run(resampled(h, size), (0.0, 1.5e-3, 25.0, 1.0), 5e-5, now() + 1.5e-6 * size * seconds)
    for _, h, *_ in tribe[:2]:
        h = resampled(h, 4096) * np.exp(0.1 * rng.normal(size=4096))
        run(h, (0.04, 1.5e-3, 30.0, 1.0), 2e-5, now() + 0.014 * seconds)

    plan = [(4096, 0.89, 2), (8192, 0.96, 2)]
    for size, share, runs in plan:
        runs = int(runs * max(1, seconds / 15) ** 0.4)
        for k in range(runs):
            rate = 0.0 if rng.random() < 0.15 else between(0.015, 0.5)
            genes = (rate, between(2e-3, 6e-2), between(8, 80), between(0.1, 5))
            own, below = levels.get(size), levels.get(size // 2)
            group = own if own and (k > 0.55 * runs or not below) else below
            new = not group or (size == 256 and k < 0.55 * runs) or (size <= 1024 and k % 4 == 3 and k < 0.7 * runs)
            parent = group[0 if k == 0 else int(len(group) * rng.random() ** 2.5)] if group else None
            if parent and (size > 1024 or rng.random() < 0.6):
                rate, first, memory, noise = parent[2]
                if k:
                    rate = rate * between(0.5, 2.2) if rate else genes[0] / 3
                    first, memory, noise = first * between(0.4, 2.2), memory * between(0.6, 1.7), noise * between(0.5, 2)
                if len(parent[1]) < size and not new:
                    rate, first = 0.85 * rate, 0.6 * first
                genes = (min(rate, 0.8), float(np.clip(first, 3e-4, 0.1)), float(np.clip(memory, 5, 150)), min(noise, 8.0))
            if new:
                h = fresh(size, rng)
            else:
                h = parent[1]
                if group is own and size <= 1024 and rng.random() < 0.3:  # crop or pad one end
                    cut, h = 1 + int(size * between(0.003, 0.06)), h[::int(rng.choice([-1, 1]))]
                    h = h[cut:] if rng.random() < 0.5 else np.r_[np.full(cut, 0.5 * h.mean()), h]
                spread = between(0.08, 0.7 if size <= 1024 else 0.3)
                h = resampled(h, size) * np.exp(spread * rng.normal(size=size))
                h += 0.05 * spread * rng.exponential(size=size)
            run(h, genes, 4e-5 * (512 / size) ** 0.4, now() + max(0.005, (share * seconds - now()) / (runs - k)))

    _, h, _ = champion()
    h = resampled(h, max(len(h), 4096))
    run(h * np.exp(0.003 * rng.normal(size=len(h))), (0.0, 4e-5, 25.0, 1.0), 1e-6, seconds - 0.05)
    score, best, _ = champion()
    if start is not None and score >= true_score(start):
        best = start
    kept = [item for size, group in levels.items() for item in group[:3 if size <= 1024 else 1]]
    return {"best": best, "pool": [{"h": h.tolist(), "genes": [float(g) for g in genes]} for _, h, genes in kept]}
# EVOLVE-BLOCK-END
