FROM python:3.11-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/capture \
 && /opt/capture/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM python:3.11-slim-bookworm
RUN apt-get update \
 && apt-get install --yes --no-install-recommends curl tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 capture \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/capture --no-create-home capture \
 && install --directory --owner capture --group capture --mode 700 /var/lib/capture
COPY --from=build /opt/capture /opt/capture

ENV PATH=/opt/capture/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CAPTURE_DATA_DIR=/var/lib/capture \
    CAPTURE_BIND=0.0.0.0:8000 \
    CAPTURE_WORKER_HEALTH_BIND=0.0.0.0:8001
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/capture
EXPOSE 8000

# For `run` and `web`. For `worker`, ask port 8001.
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["curl", "--fail-with-body", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/healthz"]
# tini passes signals on to Capture alone, which lets the sends in flight finish. It also reaps orphaned processes.
ENTRYPOINT ["tini", "--", "capture"]
CMD ["run"]
