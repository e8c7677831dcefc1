import type { SpanProcessor } from '@opentelemetry/sdk-trace'

/** Counts the spans that have started and not ended. */
export class OpenSpans implements SpanProcessor {
  #count = 0
  #listener: ((count: number) => void) | undefined

  /** Calls `listener` with the count now, and after each span that ends. */
  follow(listener: (count: number) => void): void {
    this.#listener = listener
    listener(this.#count)
  }

  onStart(): void {
    this.#count++
  }

  onEnd(): void {
    this.#count--
    this.#listener?.(this.#count)
  }

  async forceFlush(): Promise<void> {}

  async shutdown(): Promise<void> {}
}
