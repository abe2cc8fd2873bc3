// Registers the options of features and of online CMVN with a command-line parser.
#include "base/error.h"
#include "cumatrix/features.h"

// The parser treats '_' and '-' alike, so each option is named after its field.
#define REGISTER(Type, field, help) \
  CMX_TRY(CuOptions_Register##Type(parser, #field, &o->field, help))

CuStatus CuFeatureOptions_Register(CuFeatureOptions *o, CuOptions *parser) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(o, "options")));
  REGISTER(Double, sample_frequency, "The sample rate, in Hz");
  REGISTER(Double, frame_length, "The frame length, in milliseconds");
  REGISTER(Double, frame_shift, "The frame shift, in milliseconds");
  REGISTER(Bool, snip_edges, "Keep frames within the audio; if false, reflect it at its ends");
  REGISTER(Double, dither, "The standard deviation of the noise added to each frame");
  REGISTER(Bool, remove_dc_offset, "Subtract each frame's mean");
  REGISTER(Double, preemphasis_coefficient, "Subtract this times the previous sample");
  REGISTER(String, window_type, "povey, hamming, hanning, sine, blackman or rectangular");
  REGISTER(Double, blackman_coeff, "The constant term of the Blackman window");
  REGISTER(Bool, round_to_power_of_two, "Pad each frame with zeros to a power-of-two length");
  REGISTER(Int, num_mel_bins, "The number of triangular mel filters");
  REGISTER(Double, low_freq, "The low cutoff of the mel filters, in Hz");
  REGISTER(Double, high_freq, "The high cutoff, in Hz; if 0 or less, an offset from Nyquist");
  REGISTER(Double, vtln_warp, "The VTLN warp factor");
  REGISTER(Double, vtln_low, "The lower inflection point of the VTLN warp, in Hz");
  REGISTER(Double, vtln_high, "The upper inflection point; if negative, an offset from Nyquist");
  REGISTER(Bool, use_energy, "Give each frame's log energy: for MFCC, in place of C0");
  REGISTER(Bool, raw_energy, "Take the energy before pre-emphasis and the window");
  REGISTER(Double, energy_floor, "The floor on the energy, before the log");
  REGISTER(Bool, htk_compat, "Put the energy, or C0 times sqrt(2), last");
  if (o->kind == kCuFeaturesMfcc) {
    REGISTER(Int, num_ceps, "The number of cepstra, including C0");
    REGISTER(Double, cepstral_lifter, "The liftering coefficient; 0 for no liftering");
  } else if (o->kind != kCuFeaturesWhisper) {
    REGISTER(Bool, use_log_fbank, "Take the log of the filters' outputs");
    REGISTER(Bool, use_power, "Filter the power spectrum; if false, the magnitude");
  }
  return kCuOk;
}

CuStatus CuOnlineCmvnOptions_Register(CuOnlineCmvnOptions *o, CuOptions *parser) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(o, "options")));
  REGISTER(Int, cmn_window, "The length of the window, in frames");
  REGISTER(Int, speaker_frames, "The most frames that the speaker's statistics stand in for");
  REGISTER(Int, global_frames, "The most frames that the global statistics stand in for");
  REGISTER(Bool, norm_means, "Subtract the mean");
  REGISTER(Bool, norm_vars, "Also divide by the standard deviation");
  return kCuOk;
}
