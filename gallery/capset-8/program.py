# EVOLVE-BLOCK-START
import ctypes
import functools
import itertools
import os
import random
import subprocess
import tempfile
import time

import numpy as np

SOURCE = r"""
#include <string.h>
#define FOR(i,m) for(int i=0;i<(m);i++)
#define N 6561
#define M 700
static unsigned char T[81][81],bad[M][M];
static int ready,m,k,orb[N],pts[N],at[M+1],w[M],in[M],loss[M],S[M],tabu[M],off[M*M+1];
static short list[M*N];
static unsigned long long st;
static inline unsigned R(void){st^=st<<13;st^=st>>7;st^=st<<17;return st>>32;}
static inline int third(int x,int y){return 81*T[x/81][y/81]+T[x%81][y%81];}
static void flip(int a){
  int s=in[a]?-1:1;in[a]^=1;
  if(s<0)FOR(i,k)if(S[i]==a){S[i]=S[--k];break;}
  int u=s*w[a];
  FOR(c,m)loss[c]+=u*bad[a][c];
  FOR(i,k){
    int b=S[i],d=s*(w[a]<w[b]?w[a]:w[b]),e=off[a*m+b+1];
    for(int j=off[a*m+b];j<e;j++)loss[list[j]]+=d;
  }
  if(s>0)S[k++]=a;
}
int solve(const int*gens,int ng,const int*allowed,int steps,int seed,int*out){
  if(!ready){
    FOR(x,81)FOR(y,81){int t=0;for(int p=1;p<81;p*=3)t+=p*((6-x/p%3-y/p%3)%3);T[x][y]=t;}
    ready=1;
  }
  st=(seed+1ULL)*0x9E3779B97F4A7C15ULL;m=0;at[0]=0;
  FOR(x,N)orb[x]=-2;
  FOR(x,N)if(orb[x]==-2){
    int*q=pts+at[m],c=1;q[0]=x;orb[x]=m;
    for(int i=0;i<c;i++)FOR(g,ng){int y=gens[g*N+q[i]];if(orb[y]==-2){orb[y]=m;q[c++]=y;}}
    int ok=allowed[x]&&c>=4&&m<M-1;
    for(int i=1;i<c&&ok;i++)if(orb[third(x,q[i])]==m)ok=0;
    if(ok){w[m]=c;at[m+1]=at[m]+c;m++;}else FOR(i,c)orb[q[i]]=-1;
  }
  if(m<2)return 0;
  FOR(a,m){
    bad[a][a]=0;
    FOR(b,a){
      int f=0;
      for(int j=at[b];j<at[b+1]&&!f;j++){int c=orb[third(pts[at[a]],pts[j])];f=c==a||c==b;}
      bad[a][b]=bad[b][a]=f;
    }
  }
  int len=0,stamp[M];FOR(c,m)stamp[c]=-1;
  FOR(a,m)FOR(b,m){
    off[a*m+b]=len;
    if(a!=b&&!bad[a][b])for(int j=at[b];j<at[b+1];j++){
      int c=orb[third(pts[at[a]],pts[j])];
      if(c>=0&&!bad[a][c]&&!bad[b][c]&&stamp[c]!=a*m+b){stamp[c]=a*m+b;list[len++]=c;}
    }
  }
  off[m*m]=len;k=0;
  FOR(c,m)in[c]=loss[c]=tabu[c]=0;
  int size=0,best=0,alpha=16,noise=32,mean=at[m]/m;
  FOR(it,steps){
    if(it%250==0){
      alpha=6+R()%11;noise=1+mean*(2+R()%14);
      if(R()%2){while(k)flip(S[0]);size=0;}
    }
    int v=-1,top=-2000000000;
    if(k<2||R()%60==0){v=R()%m;if(in[v])continue;}
    else FOR(c,m){
      int g=16*w[c]-alpha*loss[c];
      if(g+noise>top&&!in[c]&&tabu[c]<=it){g+=R()%noise;if(g>top)top=g,v=c;}
    }
    if(v<0)continue;
    int old[M],h=k;memcpy(old,S,k*sizeof(int));
    FOR(i,h){int a=old[i];if(bad[v][a]){flip(a);size-=w[a];tabu[a]=it+3+R()%10;}}
    FOR(i,h){
      int a=old[i];
      for(int j=off[v*m+a];j<off[v*m+a+1]&&in[a];j++)if(in[list[j]]){
        int c=list[j],r=w[a]<w[c]||(w[a]==w[c]&&R()%2)?a:c;
        flip(r);size-=w[r];tabu[r]=it+3+R()%10;
      }
    }
    flip(v);size+=w[v];
    if(size>best){best=0;FOR(i,k)FOR(j,w[S[i]])out[best++]=pts[at[S[i]]+j];}
  }
  return best;
}
"""


def in_product(el):
    """Two Hill caps and the weight-one vectors in three layers, times {0, 1} in further coordinates."""
    if len(el) < 7:
        return 0 not in el
    layer, v = el[0], el[1:7]
    support = {i for i in range(6) if v[i]}
    if 2 in el[7:]:
        return False
    if layer == 0:
        return len(support) == 1
    if len(support) == 6:
        return v.count(2) % 2 == 0
    block = any(support == {i, (i + 1) % 5, k} for i in range(5) for k in (5, (i + 3) % 5))
    return len(support) == 3 and block == (layer == 1)


def random_group(rng, vectors):
    """Generators, as maps of the points: block sign changes and block-preserving permutations."""
    pairs = rng.choice([2, 3, 3, 3, 3, 4])
    doubles, singles = [[2 * i, 2 * i + 1] for i in range(pairs)], [[i] for i in range(2 * pairs, 8)]
    images = []
    for block in doubles + singles:
        image = vectors.copy()
        image[:, block] *= 2
        images.append(image)
    if rng.random() < 0.2:  # a sign group of half the size
        a, b = rng.sample(range(len(images)), 2)
        images[a][:, (doubles + singles)[b]] *= 2
        del images[b]
    for _ in range(rng.choice([1, 1, 2, 2, 2, 3])):
        order = []
        for blocks in (doubles, singles):
            for block in rng.sample(blocks, len(blocks)) if rng.random() < 0.5 else blocks:
                order += rng.sample(block, len(block))
        image = vectors[:, order]
        if rng.random() < 0.2:
            image = image * np.array([rng.choice([1, 2]) for _ in range(8)])
        images.append(image)
    return np.ascontiguousarray((np.array(images) % 3) @ 3 ** np.arange(7, -1, -1), dtype=np.int32)


@functools.lru_cache(None)
def best_cap(n):
    deadline = time.monotonic() + 8.5
    points = list(itertools.product(range(3), repeat=n))
    best = [p for p in points if in_product(p)]
    if n != 8:
        return frozenset(best)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = os.path.join(folder, "c.c"), os.path.join(folder, "c.so")
            with open(source, "w") as file:
                file.write(SOURCE)
            subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", target], check=True, capture_output=True)
            solve = ctypes.CDLL(target).solve
    except (OSError, subprocess.SubprocessError):
        return frozenset(best)
    p, i = ctypes.c_void_p, ctypes.c_int
    solve.argtypes, solve.restype = [p, i, p, i, i, p], i
    rng, vectors, out = random.Random(1), np.array(points), np.zeros(3**8, np.int32)
    weight, good = (vectors != 0).sum(axis=1), []
    while time.monotonic() < deadline:
        again = bool(good) and rng.random() < 0.08
        if again:  # a longer run on a promising group, or on a subgroup
            gens = rng.choice(good)[1]
            if rng.random() < 0.3:
                gens = gens[:-1].copy()
        else:
            gens = random_group(rng, vectors)
        u = rng.random()
        allowed = weight >= 3 if u < 0.3 else (weight >= 3) & (weight % 3 != 0)
        if u > 0.65:
            allowed = allowed & (weight != rng.choice([5, 7, 7, 8]))
        allowed = allowed.astype(np.int32)
        steps = 10000 if again else 1500
        size = solve(gens.ctypes.data, len(gens), allowed.ctypes.data, steps, rng.getrandbits(30), out.ctypes.data)
        if size > len(best):
            best = [points[j] for j in out[:size]]
        if not again:
            good = sorted(good + [(size, gens)], key=lambda item: -item[0])[:12]
    return frozenset(best)


def priority(el, n):
    """The best symmetric cap comes first. The greedy pass then adds whatever still fits."""
    return float(tuple(el) in best_cap(n))
# EVOLVE-BLOCK-END
