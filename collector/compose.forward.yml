# docker compose -f docker-compose.yml -f collector/compose.forward.yml up -d
services:
  collector:
    command: [--config=/etc/railtrace/gateway.yaml, --config=/etc/railtrace/forward.yaml]
    environment:
      FORWARD_OTLP_ENDPOINT: ${FORWARD_OTLP_ENDPOINT:?set it to the OTLP/HTTP URL of your backend}
      FORWARD_OTLP_HEADER_NAME: ${FORWARD_OTLP_HEADER_NAME:-authorization}
      FORWARD_OTLP_HEADER_VALUE: ${FORWARD_OTLP_HEADER_VALUE:-${FORWARD_OTLP_AUTHORIZATION:-none}}
