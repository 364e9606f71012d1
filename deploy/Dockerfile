# From the root of the checkout: docker build -f deploy/Dockerfile -t understudy .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY service service
COPY models models
RUN python -m venv /opt/understudy \
    && /opt/understudy/bin/pip install --no-cache-dir -c constraints.txt '.[mysql,postgresql,s3,tracing]'

FROM python:3.11-slim
# A new named volume takes the owner of the folder that it is mounted on.
RUN groupadd --gid 10001 understudy \
    && useradd --uid 10001 --gid 10001 --create-home understudy \
    && install -d -o understudy -g understudy -m 700 /state /models /scratch
COPY --from=build /opt/understudy /opt/understudy
ENV PATH=/opt/understudy/bin:$PATH
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
ENTRYPOINT ["understudy"]
CMD ["--help"]
