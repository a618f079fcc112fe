// Quarto looks for a query as one phrase. For several words, find the pages that hold them all, anywhere.
const phraseSearch = fuseSearch;
let searchedPages;

async function pagesToSearch() {
  const sections = await (await fetch(offsetURL("search.json"))).json();
  return Map.groupBy(sections, (section) => section.href.split("#")[0]);
}

// A word counts most in a heading, and less with each further mention.
function weight(section, word) {
  const mentions = section.text.toLowerCase().split(word).length - 1;
  const inHeading = (section.section || section.title).toLowerCase().includes(word);
  return 3 * inHeading + Math.log1p(mentions);
}

function total(values) {
  return values.reduce((sum, value) => sum + value, 0);
}

// A page scores the product of its words' weights, so that it scores nothing if one is missing. Its title counts most.
function match(sections, words) {
  const inTitle = (word) => sections[0].title.toLowerCase().includes(word);
  const weights = words.map((word) => 20 * inTitle(word) + total(sections.map((section) => weight(section, word))));
  const fit = (section) => total(words.map((word) => Math.sqrt(weight(section, word))));
  const best = sections.reduce((first, second) => (fit(second) > fit(first) ? second : first));
  return { best, score: weights.reduce((product, value) => product * value) };
}

fuseSearch = async (query, fuse, options) => {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length < 2) return phraseSearch(query, fuse, options);
  searchedPages ??= await pagesToSearch();
  return [...searchedPages.values()]
    .map((sections) => match(sections, words))
    .filter(({ score }) => score > 0)
    .sort((first, second) => second.score - first.score)
    .slice(0, options.limit)
    .map(({ best }) => {
      const shown = words.find((word) => best.text.toLowerCase().includes(word)) ?? query;
      return { ...best, text: highlightMatch(shown, best.text) };
    });
};
