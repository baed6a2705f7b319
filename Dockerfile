# The gateway, with the default model compiled. `--build-arg EXTRAS=loadtest` adds Locust.
# `--build-arg UPDATE=yes` runs `icdserve update`; `--build-arg UPDATE_FROM=URL` does so on a mirror.
FROM python:3.14-slim-trixie AS base
# Numba keys its machine code by CPU type; generic code is found again on any node.
ENV PATH=/opt/icdserve/venv/bin:$PATH \
    HOME=/tmp \
    ICDSERVE_CACHE=/opt/icdserve/cache \
    NUMBA_CACHE_DIR=/tmp/numba \
    NUMBA_CPU_NAME=generic \
    PYTHONUNBUFFERED=1

FROM base AS build
ARG EXTRAS=""
COPY . /source
RUN python -m venv --without-pip /opt/icdserve/venv \
    && pip --python /opt/icdserve/venv/bin/python install --no-cache-dir \
        --constraint /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}"
ARG UPDATE=""
ARG UPDATE_FROM=""
RUN if [ -n "$UPDATE$UPDATE_FROM" ]; then icdserve update --from "$UPDATE_FROM"; fi \
    && echo "Hypertension." | icdserve code - \
    && ln -s /opt/icdserve/cache/builtin/*/ /opt/icdserve/models \
    && mv /tmp/numba /opt/icdserve/numba \
    && chmod -R a+rX /opt/icdserve

FROM base
COPY --from=build /opt/icdserve /opt/icdserve
USER 1000:1000
EXPOSE 8080 50051
# Numba reads no cache that it cannot also write, and only /tmp need be writable.
ENTRYPOINT ["sh", "-c", "cp -R /opt/icdserve/numba /tmp/ && exec \"$@\"", "entrypoint"]
CMD ["icdserve", "serve", "--host=0.0.0.0"]
