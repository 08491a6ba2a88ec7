FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/ctxdash && /opt/ctxdash/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/ctxdash /opt/ctxdash
RUN useradd --system ctxdash && install -d -o ctxdash -m 700 /data
ENV PATH=/opt/ctxdash/bin:$PATH CTXDASH_HOME=/data
USER ctxdash
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://localhost:8000/healthz')"]
ENTRYPOINT ["ctxdash"]
CMD ["serve", "--host", "0.0.0.0"]
