/**
 * Loads each part of the SDK when it is first needed. Built as CommonJS alone and imported as
 * `#sdk`: `import()` would make start-up asynchronous, and bundlers do not follow `createRequire`.
 */
export const sdk = {
  node: (): typeof import('@opentelemetry/sdk-node') => require('@opentelemetry/sdk-node'),
  core: (): typeof import('@opentelemetry/core') => require('@opentelemetry/core'),
  trace: (): typeof import('@opentelemetry/sdk-trace') => require('@opentelemetry/sdk-trace'),
  resources: (): typeof import('@opentelemetry/resources') => require('@opentelemetry/resources'),
  zipkin: (): typeof import('@opentelemetry/exporter-zipkin') =>
    require('@opentelemetry/exporter-zipkin'),
  grpc: (): typeof import('@opentelemetry/otlp-grpc-exporter-base') =>
    require('@opentelemetry/otlp-grpc-exporter-base'),
  otlpHttp: (): typeof import('@opentelemetry/otlp-exporter-base/node-http') =>
    require('@opentelemetry/otlp-exporter-base/node-http'),
  serializers: (): typeof import('@opentelemetry/otlp-transformer') =>
    require('@opentelemetry/otlp-transformer'),
}
