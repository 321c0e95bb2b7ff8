// Shows a guest's screen with noVNC. The portal has logged in to it already, so no password is here.
import RFB from "/novnc/core/rfb.js";

const ENTER = 0xff0d;
const SHIFT = 0xffe1;
const CONTROL_LEFT = 0xffe3;
const CONTROL_RIGHT = 0xffe4;
const UNICODE_KEYS = 0x01000000;
const [screen, status, again, line] = ["screen", "status", "again", "line"].map((id) =>
  document.getElementById(id),
);
const buttons = document.querySelectorAll("main button[disabled]");

const socket = new WebSocket(new URL(screen.dataset.socket, location.origin.replace("http", "ws")));
const viewer = new RFB(screen, socket);
viewer.scaleViewport = true;
viewer.background = "#000";

viewer.addEventListener("connect", () => {
  status.textContent = "Connected. Type to use it. Ctrl+] gives the keyboard back to the page.";
  buttons.forEach((button) => (button.disabled = false));
  viewer.focus({ preventScroll: true });
});

socket.addEventListener("close", ({ reason }) => {
  status.textContent = reason || "The console has closed.";
  buttons.forEach((button) => (button.disabled = true));
  again.hidden = false;
});

// The guest takes every key, Tab too, so someone without a mouse needs this way out.
screen.addEventListener(
  "keydown",
  (event) => {
    if (event.ctrlKey && (event.key === "]" || event.code === "BracketRight")) {
      event.stopPropagation();
      // Ctrl is let go on the page, where the guest would not see it.
      viewer.sendKey(CONTROL_LEFT, "ControlLeft", false);
      viewer.sendKey(CONTROL_RIGHT, "ControlRight", false);
      line.focus();
    }
  },
  { capture: true },
);

// QEMU turns a symbol into a key of its layout, and does not press Shift for a sign by itself.
function type(character) {
  const code = character.codePointAt(0);
  const isShifted = /[A-Z~!@#$%^&*()_+{}|:"<>?]/.test(character);
  if (isShifted) viewer.sendKey(SHIFT, "ShiftLeft", true);
  viewer.sendKey(code < 0x100 ? code : UNICODE_KEYS + code);
  if (isShifted) viewer.sendKey(SHIFT, "ShiftLeft", false);
}

document.getElementById("typing").addEventListener("submit", (event) => {
  event.preventDefault();
  [...line.value].forEach(type);
  viewer.sendKey(ENTER, "Enter");
  line.value = "";
});
document.getElementById("ctrl-alt-del").onclick = () => viewer.sendCtrlAltDel();
document.getElementById("full-screen").onclick = async () => {
  await screen.requestFullscreen();
  viewer.focus();
};
