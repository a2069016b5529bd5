// Splits text into words and estimates when each is spoken, as transcripts/words.py does.
// A word is { text, start, end, probability, isDoubtful }. Its text has the space before it.

const CHARACTERS_A_SECOND = 15; // of ordinary speech
const SYLLABLE_CHARACTERS = 3; // that a Chinese or Japanese character takes as long as
const OPENING_MARKS = [..."«„“‘([¿¡「『（-–—"];

const LETTER_OR_DIGIT = /[\p{L}\p{N}]/u;
const ACCENT = /\p{M}/u;
const WIDE = /[\u2e80-\u2fdf\u3001-\ua4cf\uac00-\ud7a3\uf900-\ufaff\u{20000}-\u{3ffff}]/u;
// The scripts without spaces, as in filters/chunking.py: pairs of a first and a past-the-last code.
const UNSPACED = [
  0x0e00, 0x10a0, 0x1780, 0x1800, 0x1950, 0x1a00, 0x1a20, 0x1ab0, 0x1b00, 0x1b80, 0x2e80, 0x3130,
  0x3190, 0xa4d0, 0xa980, 0xa9e0, 0xf900, 0xfb00, 0xfe30, 0xfe50, 0xff00, 0xffa0, 0x1b000, 0x1b170,
  0x20000, 0x40000,
];

const STOP = /[.!?…。！？؟।]["'”’“‘»›«‹)\]）」』\s]*$/u;
const TITLE = /^\W*(Mrs?|Ms|Dr|St|Prof|Rev|Gen|Capt|Lt|Sgt|Mt|vs|Mme|Hr|Fr|Nr|Sra?)\.$/;
const INITIALS = /^\W*(?!I\.$)((\p{L}\.){2,}|\p{Lu}\.)$/u;

export function hundredths(seconds) {
  return Number(seconds.toFixed(2));
}

export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

// A paragraph's words. Like the others, its first has a space before it, if its script has any.
export function wordsOfParagraph(text) {
  return splitWords(openingSpace(text.trim()) + text.trim());
}

export function openingSpace(text) {
  return isUnspaced([...text][0]) ? "" : " ";
}

export function spaceBetween(before, after) {
  return isUnspaced([...before].at(-1)) && isUnspaced([...after][0]) ? "" : " ";
}

function isUnspaced(character = " ") {
  return UNSPACED.findLastIndex((code) => code <= character.codePointAt(0)) % 2 === 0;
}

// Each word has its punctuation. In a script without spaces, each character is a word.
export function splitWords(text) {
  const words = [];
  let opening = ""; // marks that wait for their word
  for (const piece of (text.trimEnd().match(/\s*\S+/g) ?? []).flatMap(piecesOf)) {
    if (LETTER_OR_DIGIT.test(piece)) {
      words.push(opening + piece);
      opening = "";
    } else if (opening || !words.length || OPENING_MARKS.includes(piece.trim())) {
      opening += piece;
    } else {
      words[words.length - 1] += piece;
    }
  }
  if (opening) words.push((words.pop() ?? "") + opening);
  return words;
}

function piecesOf(run) {
  const pieces = [""];
  let before = " ";
  for (const character of run) {
    const needsNoSpace = isUnspaced(before) || isUnspaced(character);
    if (needsNoSpace && before.trim() && !ACCENT.test(character)) pieces.push("");
    pieces[pieces.length - 1] += character;
    before = character;
  }
  return pieces;
}

// The index of each text that follows the end of a sentence. Few abbreviations are known here.
export function sentenceStarts(texts) {
  const startsSentence = (at) => at > 0 && endsSentence(texts[at - 1].trim(), texts[at].trim());
  return [...texts.keys()].filter(startsSentence);
}

function endsSentence(word, following) {
  if (!STOP.test(word) || TITLE.test(word) || INITIALS.test(word)) return false;
  const mayGoOn = /(\.\.\.|[^.!?。！？؟।])$/.test(word); // "Why?" he asked.
  return !(mayGoOn && /^\p{Ll}/u.test(following));
}

// How long a text takes to say, in characters of an alphabet.
export function spokenLength(text) {
  return sum([...text.normalize()].map((each) => (WIDE.test(each) ? SYLLABLE_CHARACTERS : 1)));
}

export function speakingSeconds(texts) {
  return sum(texts.map(spokenLength)) / CHARACTERS_A_SECOND;
}

export function typedWord(text, start, end) {
  return { text, start, end, probability: 1, isDoubtful: false };
}

// Words that fill the time from start to end, each by its length.
export function sharingTime(texts, start, end) {
  const pace = (end - start) / Math.max(1, sum(texts.map(spokenLength)));
  const words = [];
  let said = 0;
  for (const text of texts) {
    said += spokenLength(text);
    const from = words.at(-1)?.end ?? start;
    const to = Math.min(end, Math.max(from, hundredths(start + pace * said)));
    words.push(typedWord(text, from, words.length === texts.length - 1 ? end : to));
  }
  return words;
}

// A recognizer's words, cut wherever splitWords would cut their text.
export function separateWords(words) {
  return words.flatMap(({ text, start, end, probability, isDoubtful }) =>
    sharingTime(splitWords(text), start, end).map((part) => ({ ...part, probability, isDoubtful })),
  );
}
