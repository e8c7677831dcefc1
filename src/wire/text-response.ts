/**
 * A `Response` for a text that is at hand. Node's own puts the text into a stream and reads it out
 * again, which takes longer than the rails. This one makes that stream only if someone asks for it.
 */
export function textResponse(text: string, init: ResponseInit): Response {
  return new TextResponse(text, init) as unknown as Response
}

// Node's types declare the methods as fields, which a class cannot override.
const Base = Response as unknown as new (
  body: null,
  init: ResponseInit,
) => Pick<Response, 'status' | 'statusText' | 'headers'>

class TextResponse extends Base {
  #text: string | undefined
  #real: Response | undefined

  constructor(text: string, init: ResponseInit) {
    super(null, init)
    this.#text = text
  }

  get bodyUsed(): boolean {
    return this.#real?.bodyUsed ?? this.#text === undefined
  }

  get body() {
    return this.#toReal().body
  }

  async text(): Promise<string> {
    const text = this.#text
    if (this.#real || text === undefined) return this.#toReal().text()
    this.#text = undefined
    return text
  }

  async json() {
    return JSON.parse(await this.text())
  }

  arrayBuffer() {
    return this.#toReal().arrayBuffer()
  }

  async bytes() {
    return new Uint8Array(await this.arrayBuffer())
  }

  blob() {
    return this.#toReal().blob()
  }

  clone() {
    return this.#toReal().clone()
  }

  #toReal(): Response {
    if (!this.#real) {
      this.#real = new Response(this.#text ?? '', this)
      if (this.#text === undefined) void this.#real.text()
    }
    return this.#real
  }
}
