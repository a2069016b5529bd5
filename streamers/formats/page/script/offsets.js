// Turns places in an element into counts of characters and back, whatever nodes it is made of.

// The part of a range that lies in the element, as [from, to].
export function offsetsIn(element, range) {
  const offsetOf = (node, offset) => {
    const lead = new Range();
    lead.selectNodeContents(element);
    const side = lead.comparePoint(node, offset);
    if (side < 0) return 0;
    if (side === 0) lead.setEnd(node, offset);
    return lead.toString().length;
  };
  return [
    offsetOf(range.startContainer, range.startOffset),
    offsetOf(range.endContainer, range.endOffset),
  ];
}

export function selectedRange() {
  return getSelection().rangeCount ? getSelection().getRangeAt(0) : null;
}

export function selectOffsets(element, from, to) {
  getSelection().setBaseAndExtent(...pointAt(element, from), ...pointAt(element, to));
}

function pointAt(element, offset) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let left = offset;
  while (walker.nextNode()) {
    if (left <= walker.currentNode.length) return [walker.currentNode, left];
    left -= walker.currentNode.length;
  }
  return [element, element.childNodes.length];
}
