import { findAll, type OnRange } from './matches.js'

/** The countries of the IBAN registry, and those that use its format, by the length of their numbers. */
const COUNTRIES = {
  15: 'NO',
  16: 'BE',
  18: 'DK FI FK FO GL NL SD AX',
  19: 'MK SI',
  20: 'AT BA EE KZ LT LU MN XK',
  21: 'CH HR LI LV',
  22: 'BG BH CR DE GB GE IE ME RS VA',
  23: 'AE GI IL IQ OM SO TL',
  24: 'AD CZ ES MD PK RO SA SE SK TN VG',
  25: 'AO CV GW LY MZ PT ST',
  26: 'DZ IR IS TR',
  27: 'BI CF CG CM DJ FR GA GQ GR IT KM MC MG MR SM TD',
  28: 'AL AZ BF BJ BY CI CY DO GT HN HU LB MA ML NE NI PL SN SV TG',
  29: 'BR EG PS QA UA',
  30: 'JO KW MU YE',
  31: 'MT SC',
  32: 'LC',
  33: 'RU',
}
const FORMS = new Map(
  Object.entries(COUNTRIES).flatMap(([length, list]) => {
    const form = new RegExp(`\\w\\w(?:[ -]{0,2}[a-z\\d]){${Number(length) - 2}}(?![a-z\\d])`, 'iy')
    return list.split(' ').map((country) => [country, form] as const)
  }),
)

export function findIbans(text: string, onRange: OnRange): void {
  for (const { index, 0: country } of findAll(text, /(?<![a-z\d])[a-z]{2}(?= ?\d\d)/gi)) {
    const form = FORMS.get(country.toUpperCase())
    if (!form) continue
    form.lastIndex = index
    const iban = form.exec(text)?.[0].replace(/[ -]/g, '')
    // Every account has a run of digits, which words that follow "in 20" have not.
    if (iban && /\d{4}/.test(iban.slice(4)) && passesMod97(iban)) onRange(index, form.lastIndex)
  }
}

function passesMod97(iban: string): boolean {
  const values = [...iban.slice(4), ...iban.slice(0, 4)].map((char) => Number.parseInt(char, 36))
  return values.reduce((rest, value) => (rest * (value > 9 ? 100 : 10) + value) % 97, 0) === 1
}
