// The features' options on a command line.
#include "base/error.h"
#include "cumatrix/features.h"

// The parser takes '_' for '-', so each is named after its field.
#define REGISTER(Type, field, help) \
  CMX_TRY(CuOptions_Register##Type(parser, #field, &o->field, help))

CuStatus CuFeatureOptions_Register(CuFeatureOptions *o, CuOptions *parser) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(o, "options")));
  REGISTER(Double, sample_frequency, "The audio's rate, in Hz");
  REGISTER(Double, frame_length, "In milliseconds");
  REGISTER(Double, frame_shift, "In milliseconds");
  REGISTER(Bool, snip_edges, "Keep frames within the audio; if not, mirror it at its ends");
  REGISTER(Double, dither, "The deviation of the noise that is added to each frame");
  REGISTER(Bool, remove_dc_offset, "Subtract each frame's mean");
  REGISTER(Double, preemphasis_coefficient, "Subtract this times the sample before");
  REGISTER(String, window_type, "povey, hamming, hanning, sine, blackman or rectangular");
  REGISTER(Double, blackman_coeff, "The constant term of the Blackman window");
  REGISTER(Bool, round_to_power_of_two, "Pad each frame with zeros to such a length");
  REGISTER(Int, num_mel_bins, "How many triangular filters there are");
  REGISTER(Double, low_freq, "Where the filters start, in Hz");
  REGISTER(Double, high_freq, "Where they end; if 0 or less, from the Nyquist frequency");
  REGISTER(Double, vtln_warp, "The factor by which frequencies are warped");
  REGISTER(Double, vtln_low, "The warping's lower corner, in Hz");
  REGISTER(Double, vtln_high, "Its upper corner; if negative, from the Nyquist frequency");
  REGISTER(Bool, use_energy, "Give each frame's log energy: for MFCC, in place of C0");
  REGISTER(Bool, raw_energy, "Take the energy before pre-emphasis and the window");
  REGISTER(Double, energy_floor, "The least energy, before the log");
  REGISTER(Bool, htk_compat, "Put the energy, or C0 times sqrt(2), last");
  if (o->kind == kCuFeaturesMfcc) {
    REGISTER(Int, num_ceps, "How many cepstra there are, with C0");
    REGISTER(Double, cepstral_lifter, "Raises the later cepstra; 0 for none");
  } else {
    REGISTER(Bool, use_log_fbank, "Take the log of the filters' outputs");
    REGISTER(Bool, use_power, "Filter the power; if not, the magnitude");
  }
  return kCuOk;
}
