/** A text that comes in many small pieces. With `+=`, each piece would keep some forty bytes. */
export class GrowingText {
  #text = ''
  #pieces: string[] = []

  add(piece: string): void {
    if (this.#pieces.push(piece) === 256) this.toString()
  }

  toString(): string {
    this.#text += this.#pieces.join('')
    this.#pieces = []
    return this.#text
  }
}
