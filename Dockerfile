# The verifier service. Keys and tokens are mounted, never copied in: see docs/installing.md.
FROM rust:1-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /opt/build && /opt/build/bin/pip install "maturin>=1.9,<2"
WORKDIR /src
COPY Cargo.toml Cargo.lock pyproject.toml README.md ./
COPY .cargo .cargo
COPY rust rust
COPY python python
RUN /opt/build/bin/maturin build --release --locked --out /dist

FROM python:3.13-slim-bookworm
RUN --mount=from=build,source=/dist,target=/dist \
    pip install --no-cache-dir --only-binary :all: "$(echo /dist/*.whl)[service]"
RUN useradd --uid 10001 --create-home wmrs
USER 10001
EXPOSE 8000
HEALTHCHECK --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["wmrs", "serve", "--host", "0.0.0.0"]
CMD ["--key", "/keys", "--tokens", "/keys/tokens.json"]
