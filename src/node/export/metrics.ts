/** Says when the SDK's own metric exporters fail. They tell only `diag`, and `NodeSDK` does not hand them out. */
import { peek } from '../../util/peek.js'
import { messageOf, warnOnce } from '../../util/terminal.js'

type OnResult = (result: { code: number; error?: Error }) => void

interface Reader {
  /** Prometheus's gives the promise of the start that is under way. */
  startServer?(): Promise<void>
  _exporter?: { export(metrics: unknown, onResult: OnResult): void }
}

export function watchMetricExporters(nodeSdk: object): void {
  let hasWarned = false
  function onFailure(error: unknown): void {
    if (!hasWarned) warnOnce(`metrics are not exported: ${messageOf(error)}`)
    hasWarned = true
  }
  for (const reader of (peek(nodeSdk, '_meterProviderConfig', 'readers') ?? []) as Reader[]) {
    reader.startServer?.().catch(onFailure)
    const exporter = reader._exporter
    const send = exporter?.export.bind(exporter)
    if (!exporter || !send) continue
    exporter.export = (metrics, onResult) =>
      send(metrics, (result) => {
        if (result.code !== 0) onFailure(result.error)
        onResult(result)
      })
  }
}
