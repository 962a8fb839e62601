ARG BASE_IMAGE=python:3.13-slim-bookworm

FROM ${BASE_IMAGE} AS build
# Such as: --build-arg EXTRAS="--extra postgres --extra text"
ARG EXTRAS="--extra postgres"
ENV UV_PROJECT_ENVIRONMENT=/opt/knn UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
# Bytecode goes by hashes, since an image may not keep the times of files.
ENV PYC_INVALIDATION_MODE=UNCHECKED_HASH
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-default-groups $EXTRAS --no-install-project
COPY README.md ./
COPY openapi_examples openapi_examples
COPY service service
RUN /opt/uv/bin/uv sync --frozen --no-default-groups $EXTRAS --no-editable
RUN /opt/knn/bin/python -m knn_service.precompiled

FROM ${BASE_IMAGE}
COPY --from=build /opt/knn /opt/knn
# Python's slim image has no bytecode for the standard library, and the server's user could not write any.
RUN python3 -c "import compileall, os, re; compileall.compile_dir(os.path.dirname(os.__file__), rx=re.compile('/tests?/'), quiet=2)"
# Any uid may use a new volume. What it creates there is its own, and private.
RUN install -d -m 1777 /data
# Everything that is written goes to the volume. The kernels for the CPU at hand are copied there, or else compiled.
ENV PATH=/opt/knn/bin:$PATH \
    KNN_HOST=0.0.0.0 \
    KNN_DATABASE=sqlite:////data/knn-models.db \
    NUMBA_CACHE_DIR=/data/kernels \
    HOME=/data \
    TMPDIR=/data \
    PYTHONUNBUFFERED=1
WORKDIR /data
VOLUME /data
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["python3", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.getenv('KNN_PORT', 8000)), timeout=4); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["knn-service"]
