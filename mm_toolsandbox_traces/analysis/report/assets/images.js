// Small images in a run, and the viewer that shows one at its full size.
"use strict";

function gallery(images) {
  return images.length > 0 && make("div.gallery", images.map(figure));
}

const caption = ({ number, path }) => make("figcaption", make("strong", `image ${number}`), " ", path);
const imageElement = ({ number, path, url }) => Object.assign(make("img"), { src: url, alt: `Image ${number}: ${path}` });

function figure(image) {
  const standIn = (why) => make("div.stand-in", why);
  if (!image.url) return make("figure", standIn("Image not available"), caption(image));
  const button = make("button.zoom", imageElement(image));
  button.firstChild.addEventListener("error", () => button.replaceWith(standIn("Image could not be loaded")));
  button.addEventListener("click", () => view(image));
  return make("figure", button, caption(image));
}

// The buttons stand above the image, since a dialog scrolls to the button that gets the focus.
function view(image) {
  const [fit, large] = [make("button", "Fit to width"), imageElement(image)];
  const canvas = Object.assign(make("div.canvas", large), { tabIndex: 0 });
  const whole = make("figure", make("header", caption(image), fit, make("button", "Close")), canvas);
  for (const control of [fit, large]) {
    control.addEventListener("click", (event) => {
      event.stopPropagation(); // any other click closes the viewer
      fit.textContent = whole.classList.toggle("fitted") ? "Full size" : "Fit to width";
    });
  }
  const viewer = document.getElementById("viewer");
  viewer.replaceChildren(whole);
  viewer.showModal();
  canvas.focus();
}
