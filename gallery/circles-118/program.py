import functools
import time

import numpy as np
from scipy.optimize import minimize


def rounds(n, seconds, deadline):
    """The budget as a count, so that a result repeats. The clock only stops a search that overruns it."""
    for _ in range(max(1, round(0.6 * seconds / (0.008 + 2e-5 * n**2)))):
        yield
        if time.process_time() > deadline - seconds / 2:
            return


def feasible(circles):
    """The same centres, each radius cut by as much as it overlaps."""
    centres = circles[:, :2].clip(1e-9, 1 - 1e-9)
    radii = np.minimum(circles[:, 2].clip(1e-9), np.minimum(centres, 1 - centres).min(axis=1))
    distances = np.linalg.norm(centres[:, None] - centres, axis=2) + 9 * np.eye(len(radii))
    return np.c_[centres, radii * (distances / (radii[:, None] + radii)).min(axis=1).clip(0, 1)]


def better(old, new):
    """A gain in the last digits is only rounding."""
    return new if new[:, 2].sum() > old[:, 2].sum() + 1e-12 else old


def settle(circles, stiffness):
    """Let soft circles swell and slide, by L-BFGS. Gives them, and their sum of radii less a penalty."""

    def energy(z):
        x, y, r = z.reshape(3, -1)
        dx, dy = x[:, None] - x, y[:, None] - y
        distances = np.sqrt(dx * dx + dy * dy) + apart
        pairs = np.maximum(r[:, None] + r - distances, 0)
        left, low, right, high = walls = np.maximum(r - [x, y, 1 - x, 1 - y], 0)
        push = pairs / distances
        forces = right - left - (push * dx).sum(axis=1), high - low - (push * dy).sum(axis=1)
        gradient = np.concatenate([*forces, pairs.sum(axis=1) + walls.sum(axis=0) - 1 / stiffness])
        return (pairs**2).sum() / 4 + (walls**2).sum() / 2 - r.sum() / stiffness, gradient

    apart = 9 * np.eye(len(circles)) + 1e-12
    options = {"maxiter": 150, "maxfun": 200, "ftol": 1e-9}
    found = minimize(energy, circles.T.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(3, -1).T, -found.fun * stiffness


def polish(circles, reach, deadline):
    """The best packing nearby, by SLSQP. Circles move so little that only what is within `reach` matters."""
    n = len(circles)
    i, j = np.triu_indices(n, 1)
    near = np.linalg.norm(circles[i, :2] - circles[j, :2], axis=1) - circles[i, 2] - circles[j, 2] < reach
    i, j = i[near], j[near]
    walls = np.kron(np.eye(n), [[1, 0, -1], [0, 1, -1], [-1, 0, -1], [0, -1, -1]])
    offsets = np.tile([0, 0, 1, 1], n)
    near = walls @ circles.ravel() + offsets < reach
    walls, offsets = walls[near], offsets[near]

    def gaps(z):
        c = z.reshape(n, 3)
        return np.r_[np.linalg.norm(c[i, :2] - c[j, :2], axis=1) - c[i, 2] - c[j, 2], walls @ z + offsets]

    def slopes(z):
        c, pairs, rows = z.reshape(n, 3), np.zeros((len(i), n, 3)), np.arange(len(i))
        apart = c[i, :2] - c[j, :2]
        apart /= np.linalg.norm(apart, axis=1, keepdims=True) + 1e-300
        pairs[rows, i, :2], pairs[rows, j, :2] = apart, -apart
        pairs[rows, i, 2] = pairs[rows, j, 2] = -1
        return np.r_[pairs.reshape(-1, 3 * n), walls]

    def on_time(z):
        if time.process_time() > deadline:
            raise StopIteration

    gradient = np.tile([0.0, 0.0, -1.0], n)
    found = minimize(
        lambda z: (gradient @ z, gradient),
        circles.ravel(),
        jac=True,
        method="SLSQP",
        bounds=(circles.reshape(-1, 1) + np.array([-1, 1]) * abs(reach) / 4).clip(0, 1),
        constraints={"type": "ineq", "fun": gaps, "jac": slopes},
        callback=on_time,
        options={"maxiter": 40, "ftol": 1e-13},
    )
    return feasible(found.x.reshape(n, 3))


# EVOLVE-BLOCK-START
def scattered(n, rng):
    return feasible(np.c_[rng.random((n, 2)), np.ones(n)])


def shaken(circles, rng):
    """Move a small circle to a hole, or jolt them all."""
    circles, n = circles.copy(), len(circles)
    if rng.random() < 0.5:
        spots = rng.random((10 * n + 1, 2))
        room = (np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) - circles[:, 2]).min(axis=1)
        room = np.minimum(room, np.minimum(spots, 1 - spots).min(axis=1))
        small = np.argmin(circles[:, 2] * np.exp(0.3 * rng.normal(size=n)))
        circles[small, :2] = spots[room.argmax()]
    else:
        circles[:, :2] += 0.3 / np.sqrt(n) * rng.normal(size=(n, 2))
    return feasible(circles)


import ctypes
import os
import subprocess
import tempfile

SOURCE = r"""
#include <math.h>
#include <string.h>
#include <time.h>
#define MX 400
#define D (3*MX)
#define Q (MX*MX/2)
#define M 5
#define FOR(i,m) for(int i=0;i<(m);i++)
#define CP(a,b) memcpy(a,b,sizeof(double)*3*n)
/* The square has side sqrt(n), so radii are near 1/2. */
static int n,P,alm,valid,A[Q],B[Q];
static double L,K,MU,PEN,c0,m0,ref[D],sh[Q],lam[MX*MX],wl[4*MX],lev[4];
static unsigned long long st;
static inline double mx(double a,double b){return a>b?a:b;}
static inline double mn(double a,double b){return a<b?a:b;}
static inline double U(void){st^=st<<13;st^=st>>7;st^=st<<17;return (st>>11)*(1.0/9007199254740992.0);}
static double G(void){return (U()+U()+U()-1.5)*2;}
static int RI(int m){return (int)(U()*m)%m;}
static double clk(clockid_t c){struct timespec t;clock_gettime(c,&t);return t.tv_sec+1e-9*t.tv_nsec;}
double now(void){return mx(clk(CLOCK_PROCESS_CPUTIME_ID)-c0,(clk(CLOCK_MONOTONIC)-m0)/3);}
void init(int nn,int seed){
  n=nn;L=sqrt(n);st=seed*0x9E3779B97F4A7C15ULL;c0=clk(CLOCK_PROCESS_CPUTIME_ID);m0=clk(CLOCK_MONOTONIC);
}
/* Symmetry 1: half turn, 2: axis mirror, 3: diagonal mirror. The first 2*NP circles are pairs. */
static int SYM,NP;
void symmetry(int kind,int pairs){SYM=kind;NP=pairs;}
static inline void image(const double*a,double*b,double l){
  b[0]=SYM==3?a[1]:l-a[0];b[1]=SYM==3?a[0]:SYM==1?l-a[1]:a[1];b[2]=a[2];
}
static void average(double*z,double l){
  double t[3];
  FOR(p,NP){double*a=z+6*p;image(a+3,t,l);FOR(c,3)a[c]=0.5*(a[c]+t[c]);image(a,a+3,l);}
  for(int i=2*NP;i<n;i++){double*a=z+3*i;image(a,t,l);FOR(c,3)a[c]=0.5*(a[c]+t[c]);}
}
/* In each pair, the circle that has moved more leads. */
static void follow(double*z,const double*was){
  FOR(p,NP){
    double*a=z+6*p,d=0;
    FOR(c,3)d+=fabs(a[c]-was[6*p+c])-fabs(a[c+3]-was[6*p+c+3]);
    if(d>0)image(a,a+3,L);else image(a+3,a,L);
  }
  average(z,L);
}
static double energy(const double*restrict z,double*restrict g){
  static double X[Q],Y[Q],O[Q];
  int bad=!valid;
  FOR(i,n){
    double a=z[3*i]-ref[3*i],b=z[3*i+1]-ref[3*i+1],s=0.195-z[3*i+2]+ref[3*i+2];
    bad|=(s<0)|(a*a+b*b>s*s);
  }
  if(bad){
    int c=0;
    FOR(i,n)FOR(j,i){
      double a=z[3*i]-z[3*j],b=z[3*i+1]-z[3*j+1],s=z[3*i+2]+z[3*j+2]+0.4;
      A[c]=3*i;B[c]=3*j;c+=a*a+b*b<s*s;
    }
    P=c;FOR(p,c)sh[p]=alm?lam[A[p]/3*MX+B[p]/3]:0;
    CP(ref,z);valid=1;
  }
  double e=0,f=0;const double k=K,mu=MU,l=L;const int np=P;
  FOR(i,n){
    double x=z[3*i],y=z[3*i+1],r=z[3*i+2],t=r-0.53;
    double a=mx(r-x+wl[4*i],0),b=mx(r+x-l+wl[4*i+1],0),c=mx(r-y+wl[4*i+2],0),d=mx(r+y-l+wl[4*i+3],0);
    e+=a*a+b*b+c*c+d*d;f+=0.5*mu*t*t-r;
    g[3*i]=k*(b-a);g[3*i+1]=k*(d-c);g[3*i+2]=k*(a+b+c+d)-1+mu*t;
  }
  FOR(p,np){int i=A[p],j=B[p];X[p]=z[i]-z[j];Y[p]=z[i+1]-z[j+1];O[p]=z[i+2]+z[j+2]+sh[p];}
  FOR(p,np){
    double d=sqrt(X[p]*X[p]+Y[p]*Y[p]+1e-24),o=O[p]-d;
    o=0.5*(o+fabs(o));e+=o*o;o*=k;O[p]=o;o/=d;X[p]*=o;Y[p]*=o;
  }
  FOR(p,np){int i=A[p],j=B[p];g[i]-=X[p];g[i+1]-=Y[p];g[i+2]+=O[p];g[j]+=X[p];g[j+1]+=Y[p];g[j+2]+=O[p];}
  if(SYM)average(g,0);
  PEN=0.5*k*e;return f+PEN;
}
static inline double dot(const double*a,const double*b,int m){
  double s=0,t=0;int h=m/2;
  FOR(i,h){s+=a[i]*b[i];t+=a[i+h]*b[i+h];}
  return s+t+(m&1?a[m-1]*b[m-1]:0);
}
/* L-BFGS. Gives the soft score, or -1e9 if thr is out of reach. */
static double relax(double*z,double k,int its,double tol,double thr){
  static double S[M][D],Y[M][D],g[D],h[D],w[D],d[D];
  double rho[M],al[M],gam=0.15/k;int m=3*n,cnt=0,top=0;
  K=k;valid=0;
  double f=energy(z,g),old=f,pen=PEN;
  FOR(it,its){
    if(dot(g,g,m)<tol)break;
    if(it%15==14){if(it>20&&-f-pen+8*(old-f)+0.008<thr)return -1e9;old=f;}
    FOR(i,m)d[i]=-g[i];
    FOR(q,cnt){int j=(top-1-q+2*M)%M;double a=al[j]=rho[j]*dot(S[j],d,m);FOR(i,m)d[i]-=a*Y[j][i];}
    FOR(i,m)d[i]*=gam;
    FOR(q,cnt){int j=(top-cnt+q+2*M)%M;double a=al[j]-rho[j]*dot(Y[j],d,m);FOR(i,m)d[i]+=a*S[j][i];}
    double dg=dot(d,g,m),t=mn(1,1.2/sqrt(dot(d,d,m))),fn=f;int ok=0;
    if(dg<0)FOR(q,20){
      FOR(i,m)w[i]=z[i]+t*d[i];
      fn=energy(w,h);
      if(fn<=f+1e-4*t*dg||(alm&&fn<f+1e-12&&dot(h,d,m)<-0.8*dg)){ok=1;break;}
      t*=mx(0.1,mn(0.5,-dg*t/(2*(fn-f-dg*t))));
    }
    if(!ok){if(!cnt)break;cnt=0;gam=0.15/k;continue;}
    double sy=0,yy=0;
    FOR(i,m){double s=w[i]-z[i],y=h[i]-g[i];S[top][i]=s;Y[top][i]=y;sy+=s*y;yy+=y*y;}
    CP(z,w);CP(g,h);f=fn;pen=PEN;
    if(yy>1e-40&&sy>1e-9*yy){rho[top]=1/sy;gam=sy/yy;top=(top+1)%M;if(cnt<M)cnt++;}
    else if(cnt==M)cnt--;
  }
  PEN=pen;return -f;
}
static void even(double*z,double mu,int its){MU=mu;relax(z,4,its,1e-4,-1e18);MU=0;}
static double grade(double*z,int from,double thr,const double*same){
  static const double ks[4]={8,25,120,700},tol[4]={2e-6,4e-6,1e-5,3e-5};
  double v=0;FOR(l,4)lev[l]=0;
  for(int l=from;l<4;l++){
    double f=relax(z,ks[l],l==3?700:400,tol[l],thr);
    if(!(f>-1e8))return -1e9;
    lev[l]=f;v=f-PEN;
    if(v<thr-0.002||(same&&l<3&&fabs(f-same[l])<2e-5))return -1e9;
  }
  return v;
}
/* Put into c the roomiest of some random spots, within R of (x,y) if R>0. */
static void hole(const double*z,double*c,int tries,double x,double y,double R){
  static float X[MX],Y[MX],S[MX];
  FOR(i,n){X[i]=z[3*i];Y[i]=z[3*i+1];S[i]=z[3*i+2];}
  double best=-9,bx=L/2,by=L/2;
  FOR(t,tries){
    float a=R>0?x+R*(2*U()-1):L*U(),b=R>0?y+R*(2*U()-1):L*U();
    a=mx(0.15,mn(L-0.15,a));b=mx(0.15,mn(L-0.15,b));
    double r=mn(mn(a,L-a),mn(b,L-b));
    if(r<=best)continue;
    int hit=0;float q=best;
    if(best>0)FOR(i,n){float u=a-X[i],v=b-Y[i],s=S[i]+q;hit|=u*u+v*v<s*s;}
    if(hit)continue;
    FOR(i,n){float u=a-X[i],v=b-Y[i];r=mn(r,sqrtf(u*u+v*v)-S[i]);}
    if(r>best)best=r,bx=a,by=b;
  }
  c[0]=bx+0.01*G();c[1]=by+0.01*G();c[2]=mx(best,0.1);
}
static int small(const double*z,double s){
  int b=0;double v=1e18;
  FOR(i,n){double w=z[3*i+2]+s*G();if(w<v)v=w,b=i;}
  return 3*b;
}
static void melt(double*z,int steps,double T){
  static double v[D],g[D],w[D],s[D];int m=3*n;
  FOR(i,m){w[i]=i%3==2?0.04:0.12;s[i]=sqrt(w[i]/0.12);v[i]=s[i]*sqrt(T)*G();}
  K=8;valid=0;
  FOR(it,steps){
    if(it%16==0){double a=1.51*sqrt(T+(0.0025-T)*it/steps);FOR(i,m)v[i]=0.9*v[i]+a*s[i]*(U()-0.5);}
    energy(z,g);
    FOR(i,m){v[i]=mx(-1,mn(1,v[i]-w[i]*g[i]));z[i]+=0.12*v[i];}
  }
}
double build(double*z,int m,int from,double thr){
  int N=n;n=m;
  if(from<3&&U()<0.6)even(z,0.5+5*U(),60);
  if(m<N)relax(z,10,50,1e-4,-1e18);
  while(n<N){hole(z,z+3*n,300+RI(1500),0,0,0);n++;}
  if(from<3&&U()<0.04)melt(z,3000,0.006+0.014*U());
  return grade(z,from,thr,0);
}
double folded(double*z,double thr){
  FOR(p,NP)image(z+6*p,z+6*p+3,L);
  average(z,L);
  if(U()<0.5)even(z,0.5+5*U(),50);
  return grade(z,0,thr,0);
}
static void mutate(double*z){
  static double was[D];
  if(SYM)CP(was,z);
  double u=U();int j=U()<0.6?small(z,0.02+0.12*U()):3*RI(n);
  double x=z[j],y=z[j+1];
  if(u<0.015&&!SYM){melt(z,500+RI(2000),0.005+0.013*U());return;}
  if(u<0.62){
    if(u<0.38)hole(z,z+j,60+RI(700),0,0,0);else hole(z,z+j,20+RI(100),x,y,1+2*U());
    z[j+2]=mx(z[j+2],0.5*U());
  }else if(u<0.72){
    int k=small(z,0.1);double c[3];
    memcpy(c,z+k,sizeof c);
    if(U()<0.5){k=3*RI(n);x=z[k];y=z[k+1];}
    else{x=c[0];y=c[1];}
    double t=6.2832*U(),a=0.3*cos(t),b=0.3*sin(t);
    z[k]=x-a;z[k+1]=y-b;z[j]=x+a;z[j+1]=y+b;z[j+2]=z[k+2]=0.33;
  }else if(u<0.85){
    double R=1.2+1.8*U(),s=0.15+0.3*U();
    FOR(i,n)if(hypot(z[3*i]-x,z[3*i+1]-y)<R){z[3*i]+=s*G();z[3*i+1]+=s*G();z[3*i+2]*=0.85;}
  }else if(u<0.95){
    double t=RI(12)*0.5236,a=cos(t),b=sin(t),s=0.35+0.65*U(),w=0.4+0.87*RI(2)*RI(4),len=2+L*U();
    FOR(i,n){
      double p=z[3*i]-x,q=z[3*i+1]-y,c=p*b-q*a;
      if(c>-0.4&&c<w&&fabs(p*a+q*b)<len){z[3*i]+=s*a+0.02*G();z[3*i+1]+=s*b+0.02*G();}
    }
  }else{
    double s=0.04+0.24*U();FOR(i,n){z[3*i]+=s*G();z[3*i+1]+=s*G();}
  }
  FOR(i,n)FOR(c,2){
    if(z[3*i+c]<0.08)z[3*i+c]=0.08+0.05*U();
    if(z[3*i+c]>L-0.08)z[3*i+c]=L-0.08-0.05*U();
  }
  if(SYM)follow(z,was);
  if(U()<0.3)even(z,1+9*U()*U(),20+RI(30));
}
double hop(double*best,double bv,double T,double end){
  static double cur[D],z[D];double cv=bv,same[4]={0};int idle=0;
  CP(cur,best);
  while(now()<end){
    CP(z,cur);mutate(z);idle++;
    double thr=cv+T*log(U()+1e-12),v=grade(z,U()<0.6?0:U()<0.85?1:2,thr,same);
    if(v>thr){
      FOR(l,4)if(fabs(v-cv)>5e-5||lev[l]!=0)same[l]=lev[l];
      cv=v;CP(cur,z);
      if(v>bv){if(v>bv+1e-4)idle=0;bv=v;CP(best,z);}
    }
    if(idle>600&&cv<bv-3*T){idle=0;cv=bv;CP(cur,best);FOR(l,4)same[l]=0;}
  }
  return bv;
}
/* Augmented Lagrangian; the multipliers are stored as shifts. */
void finish(double*z,double end){
  memset(lam,0,sizeof lam);alm=1;
  double k=400,tol=1e-7;
  FOR(it,60){
    relax(z,k,2500,tol,-1e18);tol=mx(tol*0.1,1e-21);
    double e=0,sc=(it==8||it==16||it==24)?3:1;
    FOR(i,n){
      double x=z[3*i],y=z[3*i+1],r=z[3*i+2],w[4]={r-x,r+x-L,r-y,r+y-L};
      FOR(c,4){double v=mx(0,wl[4*i+c]+w[c]);e=mx(e,fabs(v-wl[4*i+c]));wl[4*i+c]=v/sc;}
      FOR(j,i){
        double*p=lam+i*MX+j,a=x-z[3*j],b=y-z[3*j+1],v=mx(0,*p+r+z[3*j+2]-sqrt(a*a+b*b));
        e=mx(e,fabs(v-*p));*p=v/sc;
      }
    }
    k*=sc;
    if((it>8&&e<2e-13)||now()>end)break;
  }
  alm=0;memset(wl,0,sizeof wl);
}
"""


def library():
    with tempfile.TemporaryDirectory() as folder:
        source, target = os.path.join(folder, "p.c"), os.path.join(folder, "p.so")
        with open(source, "w") as file:
            file.write(SOURCE)
        fast = "-O3 -march=native -fno-math-errno -fassociative-math -fno-signed-zeros -fno-trapping-math"
        for flags in (fast.split(), ["-O2"]):
            command = ["cc", "-shared", "-fPIC", *flags, source, "-o", target, "-lm"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                break
        lib = ctypes.CDLL(target)
    p, d, i = ctypes.c_void_p, ctypes.c_double, ctypes.c_int
    lib.init.argtypes, lib.init.restype = [i, i], None
    lib.now.argtypes, lib.now.restype = [], d
    lib.symmetry.argtypes, lib.symmetry.restype = [i, i], None
    lib.folded.argtypes, lib.folded.restype = [p, d], d
    lib.build.argtypes, lib.build.restype = [p, i, i, d], d
    lib.hop.argtypes, lib.hop.restype = [p, d, d, d], d
    lib.finish.argtypes, lib.finish.restype = [p, d], None
    return lib


def layout(n, rng):
    """At most n centres in the unit square, and the name of their family."""
    u, side, m = rng.random(), np.sqrt(n), max(2, n + int(rng.integers(-8, 5)))
    if u < 0.75:
        for _ in range(30):
            rows = max(2, int(round(side * rng.uniform(0.93, 1.17))))
            widths = np.full(rows, max(4, int(round(2 * m / rows + rng.uniform(-0.5, 0.5)))))
            steps = np.ones(rows, int)
            if u > 0.36:
                widths[rng.integers(1, rows):] += int(rng.choice([-2, -1, -1, 1, 1, 2]))
            if 0.27 < u < 0.44:
                steps[rng.integers(1, rows, size=rng.integers(1, 3))] = 0
            parity = (np.cumsum(steps) + rng.integers(2)) % 2
            xs = [(np.arange(p, w, 2) + 1) / (w + 1) for p, w in zip(parity, widths)]
            if -9 <= sum(map(len, xs)) - n <= 5:
                break
        points = np.c_[np.concatenate(xs), np.repeat((np.arange(rows) + 0.55) / (rows + 0.1), [len(x) for x in xs])]
        family = (rows, int(widths.min()), int(widths.max()), len(points), int(steps.min()))
    elif u < 0.97:
        k, angle = int(side) + 4, rng.uniform(0, np.pi / 12)
        a, b = np.mgrid[-k:k + 1, -k:k + 1].reshape(2, -1) + rng.random((2, 1))
        w = (a + b * np.exp(1j * np.pi / 3)) * np.exp(1j * angle)
        points = np.c_[w.real * rng.uniform(0.94, 1.06), w.imag]
        points = points[np.argsort(np.abs(points).max(axis=1))[:min(m, n)]]
        points = 0.5 + points / np.abs(points).max() * (0.5 - 0.35 / side)
        family = ("turned", int(angle * 20))
    else:
        points, family = rng.random((n, 2)), "random"
    keep = n - (int(rng.integers(1, 3)) if n > 9 and rng.random() < 0.15 else 0)
    return rng.permutation(points)[:keep], family


def select(items, count, per_family):
    kept, used = [], {}
    for item in sorted(items, key=lambda t: -t[0]):
        if item[0] < 0 or len(kept) == count:
            break
        if (kept and kept[-1][0] - item[0] < 1e-4) or used.get(item[2], 0) >= per_family:
            continue
        used[item[2]] = used.get(item[2], 0) + 1
        kept.append(item)
    return kept


def fold(circles, n, rng):
    """One half of a packing, laid out for a random symmetry. Gives the circles, the kind and the pairs."""
    side, kind = np.sqrt(n), int(rng.choice([1, 1, 2, 3]))
    c = circles[:, [1, 0, 2]] if rng.random() < 0.5 else circles.copy()
    for axis in (0, 1):
        if rng.random() < 0.5:
            c[:, axis] = side - c[:, axis]
    c += 0.02 * rng.normal(size=c.shape)
    angle = (rng.uniform(0, np.pi), 0.0, -np.pi / 4)[kind - 1]
    depth = (c[:, :2] - side / 2) @ np.array([np.cos(angle), np.sin(angle)])
    fixed = n % 2
    if kind > 1:
        fixed = int((abs(depth) < rng.uniform(0.15, 0.35)).sum())
        if (n - fixed) % 2:
            fixed += 1 if fixed == 0 or rng.random() < 0.5 else -1
    pairs, z = (n - fixed) // 2, np.zeros((n, 3))
    order = np.argsort(abs(depth) if kind > 1 else abs(c[:, :2] - side / 2).sum(axis=1))
    z[2 * pairs:], rest = c[order[:fixed]], order[fixed:]
    rest = rest[np.argsort(depth[rest])]
    half = c[rest[:pairs]]
    if rng.random() < 0.5:  # mend the count anywhere, rather than at the seam
        half = rng.permutation(c[rest[depth[rest] < 0]])[:pairs]
    extra = pairs - len(half)
    z[:2 * pairs:2] = np.r_[half, np.c_[rng.uniform(0.2, side - 0.2, (extra, 2)), np.full(extra, 0.2)]]
    return z, kind, pairs


def symmetric(lib, n, parents, end, rng):
    """Race symmetric packings. Gives (value, circles, family) items."""
    if n < 30:
        return []
    t0, found = lib.now(), []
    while lib.now() < t0 + 0.25 * (end - t0):
        if parents and rng.random() < 0.4:
            _, circles, family = parents[rng.integers(len(parents))]
        else:
            points, family = layout(n, rng)
            circles = np.c_[points * np.sqrt(n), np.full(len(points), 0.48)]
        z, kind, pairs = fold(circles, n, rng)
        lib.symmetry(kind, pairs)
        value = lib.folded(z.ctypes.data, found[-1][0] if len(found) == 40 else -1e8)
        if value > 0:
            found = select(found + [(value, z, (kind, pairs, family))], 40, 2)
    for count, share in ((40, 0.7), (12, 1.0)):
        found, stop = select(found, count, 2), t0 + share * (end - t0)
        for k, (value, z, family) in enumerate(found):
            lib.symmetry(family[0], family[1])
            t = lib.now()
            found[k] = (lib.hop(z.ctypes.data, value, 0.012, t + (stop - t) / (len(found) - k)), z, family)
    lib.symmetry(0, 0)
    return found


def search(n, seconds, seed, start, pool=None):
    """Many lattices, raced by basin hopping with successive halving, then an exact polish."""
    rng, lib, side = np.random.default_rng(seed), library(), np.sqrt(n)
    lib.init(int(n), int(rng.integers(1, 2**31 - 1)))

    def make(circles, family, level, floor=-1e8):
        z = np.zeros((n, 3))
        z[:len(circles)] = circles
        return lib.build(z.ctypes.data, len(circles), level, floor), z, family

    def improve(items, end):
        out = []
        for k, (value, z, family) in enumerate(items):
            z, t, heat = z.copy(), lib.now(), float(rng.choice([0.003, 0.006, 0.012]))
            out.append((lib.hop(z.ctypes.data, value, heat, t + (end - t) / (len(items) - k)), z, family))
        return out

    old = ([] if start is None else [start]) + list(pool or [])
    elite = [make(np.array(z) * side, ("old", k), 3) for k, z in enumerate(old) if np.shape(z) == (n, 3)]
    elite = select(elite, 12, 2)
    total, epochs = seconds - min(1.2, 0.04 * seconds), max(1, round(seconds / 35))
    for epoch in range(epochs):
        t0 = lib.now()
        span, found, floor = total * (epoch + 1) / epochs - t0, [], -1e8
        while lib.now() < t0 + 0.1 * span:
            points, family = layout(n, rng)
            points = points * side + rng.choice([0.02, 0.06, 0.15]) * rng.normal(size=points.shape)
            item = make(np.c_[points, np.full(len(points), 0.48)], family, 0, floor)
            if item[0] > 0:
                found = select(found + [item], 32, 2)
                floor = found[-1][0] if len(found) == 32 else -1e8
        found = improve(found, t0 + 0.27 * span)
        twins = symmetric(lib, n, found + elite, t0 + 0.62 * span, rng)
        twins = [make(z + 0.003 * rng.normal(size=z.shape), family, 3) for _, z, family in twins]
        found = improve(select(select(found, 8, 2) + select(twins, 8, 2), 16, 2), t0 + 0.8 * span)
        leaders = improve(select(select(found, 4, 2) + elite[:2], 6, 3), t0 + 0.93 * span)
        leaders += improve(select(leaders, 2, 2), t0 + span)
        elite = select(leaders + found + elite, 12, 2)
    best = scattered(n, rng) if start is None else np.array(start, float)
    for k, (value, z, _) in enumerate(elite[:4]):
        if k and (lib.now() > seconds or value < elite[0][0] - 0.003):
            break
        z = z.copy()
        lib.finish(z.ctypes.data, seconds + (0.3 if k == 0 else 0.0))
        if np.isfinite(z).all():
            best = better(best, feasible(z / side))
    return {"best": best, "pool": [(z / side).tolist() for _, z, _ in elite]}


# EVOLVE-BLOCK-END
