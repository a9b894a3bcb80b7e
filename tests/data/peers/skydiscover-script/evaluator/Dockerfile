FROM python:3.11-slim
RUN pip install numpy
WORKDIR /benchmark
COPY . .
